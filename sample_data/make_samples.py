"""Draw the sample data and its exact truth: python sample_data/make_samples.py

The only sources are pictures that scikit-image bundles under CC0 or in the public domain.
"""

import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
from PIL import Image
from skimage import data

HERE = Path(__file__).parent
Sprite = tuple[np.ndarray, np.ndarray]  # RGB colours and a boolean outline


def tinted(texture: np.ndarray, dark: tuple[int, ...], light: tuple[int, ...], size: tuple[int, int]) -> np.ndarray:
    """A grey picture in shades between two colours, at (width, height)."""
    level = cv2.normalize(
        cv2.resize(texture, size, interpolation=cv2.INTER_AREA), None, 0, 1, cv2.NORM_MINMAX, cv2.CV_32F
    )
    return np.add(dark, level[..., None] * np.subtract(light, dark)).astype(np.float32)


def placed(centre: tuple[float, float], angle: float, scale: float, at: tuple[float, float]) -> np.ndarray:
    """The homography that turns and scales about `centre`, and moves it to `at`."""
    warp = np.vstack([cv2.getRotationMatrix2D(centre, angle, scale), [0, 0, 1]])
    warp[:2, 2] += np.subtract(at, centre)
    return warp


def paste(canvas: np.ndarray, sprite: Sprite, warp: np.ndarray) -> np.ndarray:
    """Draw a sprite, and return the pixels that it covers by more than half."""
    size = canvas.shape[1::-1]
    colours = cv2.warpPerspective(sprite[0], warp, size, borderMode=cv2.BORDER_REPLICATE).reshape(canvas.shape)
    cover = cv2.warpPerspective(sprite[1].astype(np.float32), warp, size)
    canvas += cover[..., None] * (colours - canvas)
    return cover > 0.5


def table_objects() -> list[tuple[Sprite, tuple[int, int], int]]:
    """A book, a coaster and a wooden horse, each with its place and angle on the table."""
    book = tinted(data.text()[:, 150:300], (20, 45, 130), (80, 130, 215), (150, 200))
    y, x = np.mgrid[-40:41, -40:41]
    coaster = tinted(data.grass()[:110, :110], (15, 85, 35), (125, 205, 95), (81, 81))
    outline = cv2.resize((~data.horse()).astype(np.float32), (215, 176), interpolation=cv2.INTER_AREA) > 0.35
    horse = tinted(data.gravel()[:200, :240], (125, 15, 20), (245, 105, 70), (215, 176))
    return [
        ((book, np.ones(book.shape[:2], bool)), (215, 235), 8),
        ((coaster, np.hypot(y, x) < 39), (337, 305), 0),
        ((horse, outline), (400, 195), -8),
    ]


def table_clip(frames: int = 151) -> tuple[np.ndarray, np.ndarray]:
    """Three still objects under a camera that pans, turns, tilts and zooms."""
    table = tinted(cv2.GaussianBlur(data.grass(), (0, 0), 14), (195, 182, 160), (220, 208, 188), (640, 480))
    objects = table_objects()
    rng = np.random.default_rng(0)
    clip, truth = np.zeros((frames, 267, 400, 3), np.uint8), np.zeros((frames, 267, 400), np.uint8)
    for frame, mask, phase in zip(clip, truth, np.linspace(0, 2 * np.pi, frames), strict=True):
        looked_at = (315 + 18 * np.sin(phase), 232 + 10 * np.sin(2 * phase))
        tilt = np.array([[1, 0, 0], [0, 1, 0], [3e-4 * np.sin(phase), -4e-4, 1]])
        view = placed(looked_at, 10 * np.sin(phase + 1), 0.82 + 0.06 * np.cos(phase), (0, 0))
        camera = placed((0, 0), 0, 1, (200, 133)) @ tilt @ view
        canvas = cv2.warpPerspective(table, camera, (400, 267), borderMode=cv2.BORDER_REFLECT)
        for label, (sprite, at, angle) in enumerate(objects, 1):
            centre = (sprite[1].shape[1] / 2, sprite[1].shape[0] / 2)
            mask[paste(canvas, sprite, camera @ placed(centre, angle, 1, at))] = label
        frame[:] = (canvas + rng.normal(0, 1, canvas.shape)).clip(0, 255)
    return clip, truth


def horse_pictures(count: int = 24) -> list[tuple[np.ndarray, np.ndarray]]:
    """One horse in each picture, in varied coats, sizes and poses, on varied backgrounds of mixed sizes."""
    rng = np.random.default_rng(1)
    body = ~data.horse()
    shading = cv2.GaussianBlur(cv2.distanceTransform(body.astype(np.uint8), cv2.DIST_L2, 5) ** 0.4, (0, 0), 4)
    hide = shading / shading.max() + 0.35 * data.gravel()[: body.shape[0], : body.shape[1]] / 255
    coats = [((45, 20, 8), (170, 95, 45)), ((15, 12, 12), (95, 80, 72)), ((80, 40, 12), (205, 135, 65))]
    grounds = [
        (data.grass(), (60, 110, 40), (160, 200, 110)),
        (data.gravel(), (165, 155, 135), (235, 225, 200)),
        (data.brick(), (150, 160, 175), (215, 220, 230)),
        (cv2.GaussianBlur(data.grass(), (0, 0), 14), (95, 150, 215), (225, 235, 250)),
    ]
    pictures = []
    for index in range(count):
        width, height = int(rng.integers(300, 400)), int(rng.integers(230, 290))
        far, near = (tinted(*grounds[choice], (width, height)) for choice in rng.permutation(len(grounds))[:2])
        horizon = int(height * rng.uniform(0.3, 0.7))
        canvas = cv2.GaussianBlur(np.concatenate([far[:horizon], near[horizon:]]), (0, 0), 1)
        coat = tinted(hide, *coats[index % len(coats)], body.shape[::-1])
        facing = slice(None, None, rng.choice([-1, 1]))
        at = (width * rng.uniform(0.43, 0.57), height * rng.uniform(0.47, 0.55))
        warp = placed((200, 164), rng.uniform(-12, 12), height / 328 * rng.uniform(0.65, 0.85), at)
        mask = paste(canvas, (coat[:, facing], body[:, facing]), warp)
        pictures.append((canvas.clip(0, 255).astype(np.uint8), mask))
    return pictures


def nuclei_time_lapse(frames: int = 20, size: int = 224) -> tuple[np.ndarray, np.ndarray]:
    """Drifting, textured nuclei as a 12-bit camera stores them in 16 bits."""
    rng = np.random.default_rng(2)
    y, x = np.mgrid[-20:21, -20:21]
    starts = np.mgrid[28:size:42, 28:size:42].reshape(2, -1).T + rng.uniform(-8, 8, (25, 2))
    movie, truth = np.full((frames, size, size, 1), 200, np.float32), np.zeros((frames, size, size), np.uint8)
    for label, start in enumerate(rng.permutation(starts)[:18], 1):
        top, left = rng.integers(0, 400, 2)
        texture = (900 + 3 * data.gravel()[top : top + 41, left : left + 41].astype(np.float32)) * rng.uniform(0.8, 1.5)
        outline = np.hypot(y / rng.uniform(7, 9), x / rng.uniform(9, 13)) < 1
        path = start + rng.normal(0, 0.8, (frames, 2)).cumsum(axis=0)
        angles = rng.uniform(0, 180) + rng.normal(0, 3, frames).cumsum()
        for frame, mask, at, angle in zip(movie, truth, path, angles, strict=True):
            mask[paste(frame, (texture, outline), placed((20, 20), angle, 1, at))] = label
    blurred = np.stack([cv2.GaussianBlur(frame, (0, 0), 1) for frame in movie])
    return rng.poisson(blurred).astype(np.uint16), truth


def main() -> None:
    clip, truth = table_clip()
    with av.open(str(HERE / "table.mp4"), "w") as video:
        # Full-resolution colour, which also allows the odd height.
        stream = video.add_stream("libx264", rate=30, width=400, height=267, pix_fmt="yuv444p", options={"crf": "18"})
        for frame in clip:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())
    tifffile.imwrite(HERE / "table_truth.tif", truth, compression="zlib", metadata={"axes": "TYX"})

    for folder in ("horses", "horses_truth"):
        shutil.rmtree(HERE / folder, ignore_errors=True)
        (HERE / folder).mkdir()
    for index, (picture, mask) in enumerate(horse_pictures()):
        Image.fromarray(picture).save(HERE / "horses" / f"horse{index:02d}.jpg", quality=90)
        Image.fromarray(mask.astype(np.uint8) * 255).save(HERE / "horses_truth" / f"horse{index:02d}.png")

    for name, frames in zip(("nuclei.tif", "nuclei_truth.tif"), nuclei_time_lapse(), strict=True):
        tifffile.imwrite(HERE / name, frames, compression="zlib", metadata={"axes": "TYX"})


if __name__ == "__main__":
    main()
