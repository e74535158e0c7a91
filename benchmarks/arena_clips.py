"""Generated clips of similar animals that cross, and the IDF1 of their tracks."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

HALF_LENGTH, HALF_WIDTH = 13, 5


def simulate_paths(animal_count, frame_count, size, rng, speed=3.0):
    """Return (frame, animal, 2) rows and columns of random walks that turn smoothly, and pass through each other."""
    low, high = 2.0 * HALF_LENGTH, np.array(size) - 2.0 * HALF_LENGTH
    points, headings = rng.uniform(low, high, (animal_count, 2)), rng.uniform(0, 2 * np.pi, animal_count)
    turns, log_speeds, paths = np.zeros(animal_count), np.zeros(animal_count), []
    for _ in range(frame_count):
        turns = 0.8 * turns + rng.normal(0, 0.04, animal_count)
        log_speeds = 0.95 * log_speeds + rng.normal(0, 0.1, animal_count)
        to_center = np.arctan2(*(np.divide(size, 2) - points).T)
        is_outside = ((points < low + HALF_LENGTH) | (points > high - HALF_LENGTH)).any(axis=1)
        headings = headings + turns + 0.25 * is_outside * np.sign(np.sin(to_center - headings))
        steps = speed * np.exp(log_speeds)[:, None] * np.column_stack([np.sin(headings), np.cos(headings)])
        paths.append(points := (points + steps).clip(HALF_LENGTH, np.subtract(size, HALF_LENGTH)))
    return np.array(paths)


def render_frames(paths, size, rng, variation=0.05):
    """Yield uint8 frames of dark ellipses on a textured floor whose light changes.

    `variation` is the standard deviation of the animals' lengths and shades, as a fraction.
    """
    floor = 170 + 200 * cv2.GaussianBlur(rng.normal(size=size).astype(np.float32), (0, 0), 6)
    scales, shades = 1 + variation * rng.normal(size=(2, paths.shape[1]))
    directions, noise = np.gradient(paths, axis=0), rng.normal(0, 3, (7, *size)).astype(np.float32)
    for index, points in enumerate(paths):
        image = floor.copy()
        for point, direction, scale, shade in zip(points, directions[index], scales, shades, strict=True):
            axes = 2 * scale * np.array([HALF_LENGTH, HALF_WIDTH])
            ellipse = point[::-1].tolist(), axes.tolist(), float(np.degrees(np.arctan2(*direction)))
            cv2.ellipse(image, ellipse, 70 * shade, -1)
        light = 1 + 0.2 * np.sin(index / 100) * np.linspace(0.5, 1, size[1], dtype=np.float32)
        yield (cv2.GaussianBlur(image, (0, 0), 0.8) * light + noise[index % 7]).clip(0, 255).astype(np.uint8)


def compute_idf1(tracks, paths, max_distance=HALF_LENGTH):
    """`tracks` has rows of id, frame, y and x."""
    counts = np.zeros((int(tracks[:, 0].max()) + 1, paths.shape[1]))
    for index, points in enumerate(paths):
        rows = tracks[tracks[:, 1] == index]
        counts[rows[:, 0].astype(int)] += cdist(rows[:, 2:], points) <= max_distance
    return 2 * counts[linear_sum_assignment(counts, maximize=True)].sum() / (len(tracks) + paths[..., 0].size)
