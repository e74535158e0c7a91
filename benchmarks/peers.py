"""The learned features in torch, and the usual recipe on them. It runs in an environment with torch, transformers,
scipy and OpenCV: python benchmarks/peers.py IMAGES OUT DTYPE. It writes masks to OUT, and prints the CPU seconds of
the features of one image.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
import torch
from transformers import AutoModel

PATCH, SIDE = 14, 448
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def extract_tokens(model: torch.nn.Module, image: np.ndarray) -> np.ndarray:
    rows, columns = (round(length * SIDE / max(image.shape) / PATCH) for length in image.shape[:2])
    pixels = (cv2.resize(image, (columns * PATCH, rows * PATCH))[..., ::-1] / 255 - MEAN) / DEVIATION
    with torch.inference_mode():
        predicted = model(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(model.dtype)).last_hidden_state[0, 1:]
    return torch.nn.functional.normalize(predicted.float()).numpy().reshape(rows, columns, -1)


def segment_image(image: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """A normalised cut as in TokenCut (Wang et al., 2022), whose side with fewer border patches GrabCut refines."""
    flat = grid.reshape(-1, grid.shape[2])
    weights = np.where(flat @ flat.T > 0.2, 1, 1e-5)
    degrees = np.diag(weights.sum(axis=1))
    vector = scipy.linalg.eigh(degrees - weights, degrees, subset_by_index=(1, 1))[1].reshape(grid.shape[:2])
    side = vector > vector.mean()
    side ^= np.concatenate([side[0], side[-1], side[:, 0], side[:, -1]]).mean() > 0.5
    small = cv2.resize(image, None, fx=320 / max(image.shape), fy=320 / max(image.shape))
    fraction = cv2.resize(side.astype(np.float32), small.shape[1::-1])
    near = cv2.dilate(fraction, np.ones((21, 21))) > 0.5
    labels = np.where(fraction > 0.5, cv2.GC_PR_FGD, np.where(near, cv2.GC_PR_BGD, cv2.GC_BGD)).astype(np.uint8)
    cv2.grabCut(small, labels, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    return cv2.resize((labels & 1) * np.uint8(255), image.shape[1::-1]) > 127


def main(images: str, out: str, dtype: str) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    model = AutoModel.from_pretrained("facebook/dinov2-small").to(getattr(torch, dtype)).eval()
    images = {path.stem: cv2.imread(str(path)) for path in sorted(Path(images).iterdir())}
    grids, ends = zip(*((extract_tokens(model, image), time.process_time()) for image in images.values()), strict=True)
    for (name, image), grid in zip(images.items(), grids, strict=True):
        cv2.imwrite(f"{out}/{name}.png", segment_image(image, grid) * np.uint8(255))
    print(np.diff(ends).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
