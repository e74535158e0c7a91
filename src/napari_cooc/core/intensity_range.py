"""The range of an image's intensities, without hot pixels, gaps and small artifacts."""

from dataclasses import dataclass

import cv2
import numpy as np

MAD_TO_SIGMA = 1.48
MAX_SAMPLE_PIXELS = 250_000


@dataclass(frozen=True)
class ArtifactCriteria:
    """When the brightest regions of an image are artifacts, such as dust. Contrast is measured from the median."""

    max_area_fraction: float = 0.005
    """Artifacts cover less of the image than this. The quantile just below them is the objects' contrast."""
    min_contrast_ratio: float = 4.0
    """An artifact's peak exceeds the objects' contrast by this factor."""
    min_object_snr: float = 6.0
    """The objects' contrast exceeds the noise by this factor. Otherwise the brightest regions are the objects."""


ARTIFACT_CRITERIA = ArtifactCriteria()


def measure_intensity_range(plane: np.ndarray) -> tuple[float, float]:
    """Return the robust minimum and maximum of a float32 (Y, X) `plane`, which are both 0 if no value is finite."""
    is_finite = np.isfinite(plane)
    if not is_finite.any():
        return 0.0, 0.0
    if not is_finite.all():
        plane = np.where(is_finite, plane, np.median(plane[is_finite]))
    smoothed = cv2.medianBlur(np.ascontiguousarray(plane), 3)
    plane = smoothed if smoothed.max() > smoothed.min() else plane
    return -find_robust_maximum(-plane), find_robust_maximum(plane)


def find_robust_maximum(plane: np.ndarray, criteria: ArtifactCriteria = ARTIFACT_CRITERIA) -> float:
    """Return the maximum of a finite (Y, X) `plane` outside its bright artifacts."""
    stride = 1 + int((plane.size / MAX_SAMPLE_PIXELS) ** 0.5)
    sample = plane[::stride, ::stride]
    background, object_level = np.quantile(sample, (0.5, 1 - criteria.max_area_fraction))
    maximum, contrast = float(plane.max()), object_level - background
    artifact_level = background + criteria.min_contrast_ratio * contrast
    if maximum <= artifact_level:
        return maximum
    if contrast <= criteria.min_object_snr * MAD_TO_SIGMA * np.median(np.abs(sample - background)):
        return maximum
    components = cv2.connectedComponents((plane > background + contrast / 2).view(np.uint8))[1]
    is_artifact = np.isin(components, np.unique(components[plane > artifact_level]))
    # If the bright components make up most of the foreground, `object_level` lay in their halos.
    return maximum if 2 * is_artifact.sum() > np.count_nonzero(components) else float(plane[~is_artifact].max())
