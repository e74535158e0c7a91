"""Time and error of each DINOv2 backend, with and without token merging: python benchmarks/network.py IMAGES"""

import argparse
import time

import numpy as np

import napari_cooc as cooc
from napari_cooc.core.geometry import compute_grid_shape, resize_image
from napari_cooc.engine.executor import limit_library_threads
from napari_cooc.networks.device import select_backend
from napari_cooc.networks.dinov2 import PATCH_SIZE, WEIGHTS, Dinov2

PATCH_COUNT = 1024


def compare_backends(images: list[np.ndarray]) -> None:
    """Print the seconds per image, and the mean cosine similarity to unmerged float32 tokens from the CPU."""
    reference_tokens: list[np.ndarray] = []
    for backend in dict.fromkeys(["cpu", select_backend("cpu"), select_backend("auto")]):
        network = Dinov2(backend, WEIGHTS.checksum)
        network.extract_tokens(images[0])  # loads and compiles
        for merge_tokens in (False, True):
            start_time = time.perf_counter()
            tokens = [network.extract_tokens(image, merge_tokens).last for image in images]
            seconds = (time.perf_counter() - start_time) / len(images)
            reference_tokens = reference_tokens or tokens
            similarity = np.mean([np.vecdot(*pair).mean() for pair in zip(tokens, reference_tokens, strict=True)])
            print(f"{backend}, {merge_tokens=}: {seconds:.3f} s, cosine similarity {similarity:.3f}", flush=True)


def resize_to_patch_grid(image: np.ndarray) -> np.ndarray:
    return resize_image(image, np.multiply(compute_grid_shape(image.shape, PATCH_COUNT), PATCH_SIZE))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    stack = cooc.read(parser.parse_args().images)
    with limit_library_threads():
        compare_backends([resize_to_patch_grid(image) for image in stack])
