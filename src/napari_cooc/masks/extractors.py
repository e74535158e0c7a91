"""Instance extractors: from probability maps to one mask for each class, at the frame's size."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_cooc.config.schema import GraphCutSettings
from napari_cooc.core.geometry import compute_foreground_fraction, resize_image
from napari_cooc.core.regions import compute_adjacency
from napari_cooc.core.types import Frame, Instances, ProbabilityMaps
from napari_cooc.masks.graph_cut import refine_mask_with_graph_cut, smooth_mask_with_graph_cut
from napari_cooc.masks.growing import grow_object

type Window = tuple[slice, ...]


@dataclass(frozen=True)
class GraphCutExtractor:
    """Snaps the outline of each class to the frame's edges. Where masks overlap, the likelier class wins."""

    settings: GraphCutSettings
    window_margin: float | None = None
    """If set, each class is cut only within this fraction of the frame's side around where it is likely."""

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        return Instances.from_class_mask(self.compute_class_mask(frame.rgb, maps.foreground), frame.spacing)

    def compute_class_mask(self, image: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
        """Return the uint8 class id of each pixel of an RGB `image`, from (class_count, h, w) `likelihoods`."""
        size = image.shape[:2]
        class_mask, best_levels = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
        for class_id, likelihood in enumerate(likelihoods, 1):
            if not (is_likely := likelihood > self.settings.threshold).any():
                continue
            map_window, window = self._find_windows(is_likely, size)
            mask = refine_mask_with_graph_cut(image[window], _crop_with_fence(likelihood, map_window), self.settings)
            if len(likelihoods) > 1:
                levels = resize_image((likelihood[map_window].clip(0, 1) * 254 + 1).astype(np.uint8), mask.shape)
                mask = mask & (levels > best_levels[window])
                best_levels[window][mask] = levels[mask]
            class_mask[window][mask] = class_id
        return class_mask

    def _find_windows(self, is_likely: np.ndarray, size: tuple[int, ...]) -> tuple[Window, Window]:
        """Return the window to cut, on the grid of `is_likely` and in a frame of `size`."""
        if self.window_margin is None:
            return np.s_[:, :], np.s_[:, :]
        left, top, width, height = cv2.boundingRect(is_likely.view(np.uint8))
        margin = round(self.window_margin * is_likely.size**0.5) + 1
        starts = (np.array([top, left]) - margin).clip(min=0)
        stops = np.minimum(np.array([top + height, left + width]) + margin, is_likely.shape)
        scale = np.divide(size, is_likely.shape)
        frame_starts = np.minimum((starts * scale).round().astype(int), np.subtract(size, 1))
        frame_stops = np.maximum((stops * scale).round().astype(int), frame_starts + 1)
        return tuple(map(slice, starts, stops, strict=True)), tuple(map(slice, frame_starts, frame_stops, strict=True))


def _crop_with_fence(likelihood: np.ndarray, window: Window) -> np.ndarray:
    """Crop `likelihood`, and make it very negative where the frame continues, or an outline could end there freely."""
    is_inside = np.zeros(likelihood.shape, np.uint8)
    is_inside[window] = 1
    return np.where(cv2.erode(is_inside, np.ones((3, 3), np.uint8))[window], likelihood[window], np.float32(-2))


@dataclass(frozen=True)
class ThresholdExtractor:
    """For the map of one class at the frame's own size: a threshold, with specks and frayed edges removed."""

    settings: GraphCutSettings

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        return Instances.from_class_mask(smooth_mask_with_graph_cut(maps.foreground[0], self.settings), frame.spacing)


@dataclass(frozen=True)
class RegionGrowingExtractor:
    """Merging, Otsu's threshold and region growing over superpixels (Liu et al., section 3.2.4)."""

    merge_tolerance: float

    def extract_instances(self, frame: Frame, maps: ProbabilityMaps) -> Instances:
        superpixels = maps.superpixels
        assert superpixels is not None
        areas = np.bincount(superpixels.ravel())
        values = np.zeros(len(areas))
        values[superpixels] = maps.foreground[0]
        is_object = grow_object(values, areas, compute_adjacency(superpixels), self.merge_tolerance)
        mask = compute_foreground_fraction(is_object[superpixels], frame.size) > 0.5
        return Instances.from_class_mask(mask, frame.spacing)
