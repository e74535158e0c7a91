"""The shift of the stage between two frames, from the positions of their instances."""

import numpy as np
from scipy.spatial import KDTree

MIN_POINT_COUNT = 5  # fewer cannot tell the stage's motion from their own
MAX_VOTER_COUNT, MAX_CANDIDATE_COUNT = 48, 128  # of points, and of the partners that each may have moved to
MIN_SUPPORT = 0.6  # the fraction of the voters that a shift must explain


def estimate_shift(points: np.ndarray, next_points: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the shift that brings most of (N, D) `points` within `tolerance` of one of `next_points`, or else 0."""
    if min(len(points), len(next_points)) < MIN_POINT_COUNT:
        return np.zeros(points.shape[1])
    voters, tree = points[:: 1 + len(points) // MAX_VOTER_COUNT], KDTree(next_points)
    for candidate_count in (1, min(MAX_CANDIDATE_COUNT, len(next_points))):
        partners = tree.query(voters, list(range(1, candidate_count + 1)))[1]
        shifts = (next_points[partners] - voters[:, None]).reshape(-1, points.shape[1])
        shift_tree = KDTree(shifts)
        center = shifts[shift_tree.query_ball_point(shifts, tolerance / 2, return_length=True).argmax()]
        inliers = shifts[shift_tree.query_ball_point(center, tolerance / 2)]
        if len(inliers) >= max(MIN_POINT_COUNT, MIN_SUPPORT * len(voters)):
            return np.median(inliers, axis=0)
    return np.zeros(points.shape[1])
