"""Affine Lucas-Kanade tracking, and the words that a track visits (section 2.1)."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.core.types import Tokens
from napari_cooc.features.keypoints import SiftFeatures

TEMPLATE_RADIUS = 5  # a track's template is 11×11
MAX_ITERATIONS = 4
MIN_CORRELATION = 0.8  # with its template, below which a track is lost
MAX_TRACK_DISTANCE = 1.5  # pixels between a keypoint and its track
# Descriptors have length 512. Keypoints at one position with different orientations lie further apart than this.
MAX_DESCRIPTOR_DISTANCE = 250.0


def find_track_visits(frames: Sequence[SiftFeatures], quantized: Sequence[Tokens]) -> np.ndarray:
    """Return (N, 2) rows of a track's first word, and the word of a later keypoint that lies on that track."""
    tracks = _Tracks()
    visits = [np.empty((0, 2), np.int32)]
    for index, (frame, tokens) in enumerate(zip(frames, quantized, strict=True)):
        grey, points, descriptors = frame.grey, frame.sift_points, frame.sift_descriptors.astype(np.float32)
        word = tokens.word_indices[: len(points)]
        if index:
            tracks.advance_tracks(frames[index - 1].grey, grey)
        track_indices = _match_keypoints_to_tracks(
            points, descriptors, tracks.warps[:, :, 2].copy(), tracks.descriptors
        )
        is_tracked = track_indices >= 0
        visits.append(np.column_stack([tracks.words[track_indices[is_tracked]], word[is_tracked]]))
        tracks.descriptors[track_indices[is_tracked]] = descriptors[is_tracked]
        tracks.start_tracks(grey, points[~is_tracked], descriptors[~is_tracked], word[~is_tracked])
    return np.concatenate(visits)


class _Tracks:
    """The live tracks. Each has a template, and a 2×3 warp from it to the frame's (row, column)."""

    def __init__(self) -> None:
        self.templates = np.empty((0, 2 * TEMPLATE_RADIUS + 3, 2 * TEMPLATE_RADIUS + 3), np.float32)
        self.warps = np.empty((0, 2, 3))
        self.descriptors = np.empty((0, 128), np.float32)
        self.words = np.empty(0, np.int32)

    def start_tracks(self, grey: np.ndarray, points: np.ndarray, descriptors: np.ndarray, words: np.ndarray) -> None:
        warps = np.concatenate([np.broadcast_to(np.eye(2), (len(points), 2, 2)), points[:, :, None]], axis=2)
        self.templates = np.concatenate([self.templates, extract_templates(grey, warps)])
        self.warps = np.concatenate([self.warps, warps])
        self.descriptors = np.concatenate([self.descriptors, descriptors])
        self.words = np.concatenate([self.words, words])

    def advance_tracks(self, previous_grey: np.ndarray, grey: np.ndarray) -> None:
        is_alive = np.zeros(len(self.warps), bool)
        if len(is_alive) and previous_grey.shape == grey.shape:
            # Translation on a pyramid brings each track within reach of the affine steps.
            start = self.warps[:, ::-1, 2].astype(np.float32)
            moved, statuses, _ = cv2.calcOpticalFlowPyrLK(previous_grey, grey, start, start.copy(), winSize=(16, 16))
            self.warps[:, ::-1, 2] = moved.reshape(-1, 2)
            is_alive = (statuses.ravel() > 0) & (align_templates(grey, self.templates, self.warps) > MIN_CORRELATION)
        self.templates, self.warps = self.templates[is_alive], self.warps[is_alive]
        self.descriptors, self.words = self.descriptors[is_alive], self.words[is_alive]


@jit
def _sample_patch(grey: np.ndarray, warp: np.ndarray, patch: np.ndarray) -> None:
    """Fill a square patch with the bilinear values under a warp of its centred coordinates."""
    half, bottom, right = len(patch) // 2, grey.shape[0] - 1, grey.shape[1] - 1
    for i in range(len(patch)):
        for j in range(len(patch)):
            y = min(max(warp[0, 0] * (i - half) + warp[0, 1] * (j - half) + warp[0, 2], 0), bottom)
            x = min(max(warp[1, 0] * (i - half) + warp[1, 1] * (j - half) + warp[1, 2], 0), right)
            top, left = np.uint32(y), np.uint32(x)
            next_row, next_column = np.uint32(min(y + 1, bottom)), np.uint32(min(x + 1, right))
            upper = grey[top, left] * (1 - x + left) + grey[top, next_column] * (x - left)
            lower = grey[next_row, left] * (1 - x + left) + grey[next_row, next_column] * (x - left)
            patch[i, j] = upper + (lower - upper) * (y - top)


@jit
def extract_templates(grey: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Return the patch under each warp, with a border of one pixel for its gradients."""
    templates = np.empty((len(warps), 2 * TEMPLATE_RADIUS + 3, 2 * TEMPLATE_RADIUS + 3), np.float32)
    for track in range(len(warps)):
        _sample_patch(grey, warps[track], templates[track])
    return templates


@jit
def align_templates(grey: np.ndarray, templates: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Refine the warps in place by inverse compositional steps. Returns each one's correlation with its template."""
    side = 2 * TEMPLATE_RADIUS + 1
    correlations = np.zeros(len(warps))
    patch = np.empty((side, side), np.float32)
    observed = patch.reshape(side * side)
    template, descent = np.empty(side * side, np.float32), np.empty((6, side * side), np.float32)
    hessian, step = np.empty((6, 6)), np.empty(6)
    for track in range(len(warps)):
        padded_template, warp = templates[track], warps[track]
        for i in range(side):
            for j in range(side):
                k = i * side + j
                template[k] = padded_template[i + 1, j + 1]
                dy, dx = (
                    (padded_template[i + 2, j + 1] - padded_template[i, j + 1]) / 2,
                    (padded_template[i + 1, j + 2] - padded_template[i + 1, j]) / 2,
                )
                descent[0, k], descent[1, k], descent[2, k] = dy * (i - TEMPLATE_RADIUS), dy * (j - TEMPLATE_RADIUS), dy
                descent[3, k], descent[4, k], descent[5, k] = dx * (i - TEMPLATE_RADIUS), dx * (j - TEMPLATE_RADIUS), dx
        template -= template.mean()
        for a in range(6):
            for b in range(a + 1):
                hessian[a, b] = hessian[b, a] = _compute_dot_product(descent[a], descent[b])
            hessian[a, a] = hessian[a, a] * 1.01 + 1  # damped, since an edge leaves some directions free
        _invert_matrix(hessian)
        for _ in range(MAX_ITERATIONS):
            _sample_patch(grey, warp, patch)
            observed -= observed.mean()
            correlations[track] = _compute_dot_product(observed, template) / np.sqrt(
                _compute_dot_product(observed, observed) * _compute_dot_product(template, template) + 1e-9
            )
            observed -= template
            step[:] = 0
            for a in range(6):
                gradient = _compute_dot_product(descent[a], observed)
                for b in range(6):
                    step[b] += hessian[b, a] * gradient
            if not _compose_inverse_step(warp, step):
                correlations[track] = 0
                break
            if abs(step[2]) + abs(step[5]) < 0.1:
                break
    return correlations


@jit
def _compute_dot_product(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return float(total)


@jit
def _invert_matrix(matrix: np.ndarray) -> None:
    """Gauss-Jordan in place, for a small positive definite matrix, where a LAPACK call would cost more."""
    for pivot in range(len(matrix)):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@jit
def _compose_inverse_step(warp: np.ndarray, step: np.ndarray) -> bool:
    """Compose a warp with the inverse of (identity + step). False if the step is implausibly large."""
    a, b, c, d = 1 + step[0], step[1], step[3], 1 + step[4]
    determinant = a * d - b * c
    if not 0.25 < determinant < 4:
        return False
    for row in range(2):
        first, second = warp[row, 0], warp[row, 1]
        warp[row, 0], warp[row, 1] = (first * d - second * c) / determinant, (second * a - first * b) / determinant
        warp[row, 2] -= warp[row, 0] * step[2] + warp[row, 1] * step[5]
    return True


@jit
def _match_keypoints_to_tracks(
    points: np.ndarray, descriptors: np.ndarray, track_points: np.ndarray, track_descriptors: np.ndarray
) -> np.ndarray:
    """Return, for each keypoint, the most similar track that passes through it, or -1."""
    track_indices = np.full(len(points), -1)
    for point in range(len(points)):
        min_distance = MAX_DESCRIPTOR_DISTANCE**2
        for track in range(len(track_points)):
            if (track_points[track, 0] - points[point, 0]) ** 2 + (
                track_points[track, 1] - points[point, 1]
            ) ** 2 < MAX_TRACK_DISTANCE**2:
                difference = descriptors[point] - track_descriptors[track]
                if _compute_dot_product(difference, difference) < min_distance:
                    min_distance, track_indices[point] = _compute_dot_product(difference, difference), track
    return track_indices
