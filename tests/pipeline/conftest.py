import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_cells():
    def make_frames_and_labels(frame_count=6, seed=0):
        """Return (T, 160, 160) uint16 frames of 12 separate disks that move right by 1 pixel, and their labels."""
        rng, centers = np.random.default_rng(seed), []
        while len(centers) < 12:
            center = rng.integers(12, 136, 2)
            if all(np.linalg.norm(center - other) > 18 for other in centers):
                centers.append(center)
        labels = np.zeros((frame_count, 160, 160), np.uint8)
        for time, plane in enumerate(labels):
            for label, (x, y) in enumerate(centers, 1):
                cv2.circle(plane, (int(x) + time, int(y)), 6, label, -1)
        return (rng.normal(300, 15, labels.shape) + 1000 * (labels > 0)).astype(np.uint16), labels

    return make_frames_and_labels
