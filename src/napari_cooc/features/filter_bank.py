"""Filter responses that describe each pixel and its surroundings, at the scale of objects about 20 px wide."""

import cv2
import numpy as np

SIGMAS = (0.8, 1.5, 3.0, 6.0)
BACKGROUND_SIGMA = 16.0


def compute_filter_responses(image: np.ndarray) -> np.ndarray:
    """Return (h, w, F) float32 for a float32 (h, w, C) `image`.

    They are each channel's mean at each scale, and the gradient, curvatures and local maximum of their sum.
    """
    planes = [cv2.GaussianBlur(plane, (0, 0), sigma) for plane in cv2.split(image) for sigma in SIGMAS]
    grey = image.mean(axis=2)
    planes.append(
        cv2.blur(cv2.blur(grey, (int(2.5 * BACKGROUND_SIGMA) | 1,) * 2), (int(2.5 * BACKGROUND_SIGMA) | 1,) * 2)
    )
    for sigma in SIGMAS:
        smoothed = cv2.GaussianBlur(grey, (0, 0), sigma)
        dy, dx, dyy, dxy, dxx = (
            cv2.Sobel(smoothed, -1, x_order, y_order, scale=sigma ** (x_order + y_order) / 2)
            for y_order, x_order in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
        )
        spread, window = cv2.magnitude(dyy - dxx, 2 * dxy), np.ones((2 * round(1.5 * sigma) + 1,) * 2, np.uint8)
        planes += [cv2.magnitude(dy, dx), dyy + dxx + spread, dyy + dxx - spread]
        planes += [cv2.dilate(smoothed, window) - smoothed, smoothed - cv2.erode(smoothed, window)]
    return cv2.merge(planes)
