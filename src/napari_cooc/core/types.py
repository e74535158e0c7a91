"""The values that pipeline stages exchange."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from napari_cooc.core.regions import RegionTable, measure_regions


class Normalizer(Protocol):
    def convert_to_rgb(self, pixels: np.ndarray, /) -> np.ndarray: ...
    def convert_to_intensity(self, pixels: np.ndarray, /) -> np.ndarray: ...
    def make_level_converter(self, pixels: np.ndarray, /) -> Callable[[np.ndarray], np.ndarray]: ...


@dataclass(frozen=True)
class FrameFlow:
    """A frame's optical flow to its neighbors in time, on a reduced (h, w) grid."""

    backward_flow: np.ndarray
    """(h, w, 2) float16 steps (x, y) to the previous frame. It is 0 unless `has_backward_flow`."""
    forward_flow: np.ndarray
    has_backward_flow: bool
    """False at the first frame, at a scene cut, and between unrelated images."""
    has_forward_flow: bool
    residual_speed: np.ndarray
    """(h, w) float16 speed relative to the camera's motion."""
    change: float
    """The fraction of pixels that `forward_flow` does not explain, or infinity without it."""
    keeps_background: bool = False
    """Whether most pixels are as in the previous frame, up to exposure. Then a failure of flow is no scene cut."""


@dataclass(frozen=True)
class Frame:
    """The processed region of one frame. Pixels are read, and normalized, when a stage first asks for them."""

    index: int
    spacing: tuple[float, float]
    """The pixel size along Y and X."""
    read_pixels: Callable[[], np.ndarray]
    normalizer: Normalizer
    flow: FrameFlow | None = None
    scribbles: np.ndarray | None = None
    """(Y, X) uint8 hints, if the user drew any on this frame."""

    @cached_property
    def pixels(self) -> np.ndarray:
        """(Y, X, C) in the input's dtype, with all of its channels."""
        return self.read_pixels()

    @cached_property
    def rgb(self) -> np.ndarray:
        """The selected channels as (Y, X, 3) uint8."""
        return self.normalizer.convert_to_rgb(self.pixels)

    @cached_property
    def convert_to_levels(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from any part of `pixels` to its selected channels, as float32 from 0 to 256."""
        return self.normalizer.make_level_converter(self.pixels)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def select_pixels(self, key: tuple[slice, ...]) -> Frame:
        """Return the part of this frame that `key` slices."""
        scribbles = None if self.scribbles is None else self.scribbles[key]
        return replace(self, read_pixels=lambda: self.pixels[key], flow=None, scribbles=scribbles)

    def subsample_pixels(self, max_side: int) -> Frame:
        """Return every n-th row and column, so that at most `max_side` remain."""
        return self.select_pixels((slice(None, None, 1 + (max(self.size) - 1) // max_side),) * 2)

    def compute_intensity(self) -> np.ndarray:
        """Return the mean of the selected channels as (Y, X) float32 from 0 to 256, without quantization."""
        return self.normalizer.convert_to_intensity(self.pixels)


@dataclass(frozen=True)
class FeatureGrid:
    """A frame as a (rows, columns) grid of described patches."""

    descriptors: np.ndarray
    """(rows, columns, D) float32 unit vectors, which visual words are made of."""
    details: np.ndarray
    """(rows, columns, E) float32 from -1 to 1: further features that only a discriminant weighs."""
    saliency: np.ndarray
    """(rows, columns): how much each patch stands out in its frame."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.saliency.shape

    @property
    def flat_descriptors(self) -> np.ndarray:
        return self.descriptors.reshape(self.saliency.size, -1)

    def concatenate_features(self) -> np.ndarray:
        """Return a (rows * columns, D + E) matrix of descriptors and details."""
        return np.concatenate([self.descriptors, self.details], axis=2).reshape(self.saliency.size, -1)


@dataclass(frozen=True)
class Tokens:
    """The located visual words of one frame."""

    points: np.ndarray
    """(N, 2) rows and columns on a grid of `grid_size` that covers the frame."""
    word_indices: np.ndarray
    """(N,), with -1 for a token that matches no word."""
    grid_size: np.ndarray
    """(2,) height and width."""
    likelihoods: np.ndarray | None = None
    """(N,) from 0 to 1, if the model scores its tokens."""
    widths: np.ndarray | None = None
    """(N,) in the frame's pixels, if the tokens are instances or proposals."""

    def append_rows(self, other: Tokens) -> Tokens:
        """Both have likelihoods and widths, and lie on one grid."""
        names = "points", "word_indices", "likelihoods", "widths"
        return replace(self, **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names})


@dataclass(frozen=True)
class ProbabilityMaps:
    """A model's prediction for one frame, on an (h, w) grid of its own that covers the frame."""

    foreground: np.ndarray
    """(class_count, h, w) floats. 0.5 is the default decision boundary, and values may lie outside 0 to 1."""
    tokens: Tokens | None = None
    subregions: np.ndarray | None = None
    """(h, w) labels from 0 of the regions that the model holds together."""
    superpixels: np.ndarray | None = None
    """(h, w) labels from 0, if `foreground` is constant within them."""
    embeddings: np.ndarray | None = None
    """(rows, columns, D) appearance embeddings, for refiners and linkers that compare instances."""
    distance: np.ndarray | None = None
    """(h, w) floats that rise from 0 at an object's outline to 1 at its center."""
    labels: np.ndarray | None = None
    """(h, w) int32 instances, if the model has separated them."""


@dataclass(frozen=True)
class Fragments:
    """The parts of a frame's instances that each lie in one patch. Coordinates and areas are in patches."""

    labels: np.ndarray
    """(F,) label of the instance that each fragment lies in."""
    class_ids: np.ndarray
    areas: np.ndarray
    points: np.ndarray
    """(F, 2) rows and columns."""
    backward_points: np.ndarray
    """(F, 2): where the flow leads in the previous frame."""
    forward_points: np.ndarray
    embeddings: np.ndarray
    seeds: np.ndarray
    """(F, 2): one pixel of each fragment, in the label image."""
    follows_previous_frame: bool
    """False at a scene cut."""

    @property
    def area(self) -> float:
        return float(self.areas.sum())

    @property
    def centroid(self) -> np.ndarray:
        return np.average(self.points, axis=0, weights=self.areas)

    def select_rows(self, rows: np.ndarray) -> Fragments:
        return Fragments(
            self.labels[rows],
            self.class_ids[rows],
            self.areas[rows],
            self.points[rows],
            self.backward_points[rows],
            self.forward_points[rows],
            self.embeddings[rows],
            self.seeds[rows],
            self.follows_previous_frame,
        )


@dataclass(frozen=True)
class Instances:
    """The instances of one frame or volume. Labels are local to it: identity across frames is a table."""

    labels: np.ndarray
    """([Z,] Y, X) unsigned integers, with 0 as background. Labels need not be consecutive."""
    regions: RegionTable
    """A row for each label that occurs."""
    class_ids: np.ndarray
    """The object class, from 1, of each row of `regions`."""
    shape: np.ndarray
    """That of `labels`, for linkers that need not read them."""
    spacing: np.ndarray
    """The pixel size along each axis of `labels`."""
    fragments: Fragments | None = None
    """Present if the linker may split these instances."""
    embeddings: np.ndarray | None = None
    """(N, D) size, shape and colour of each row of `regions`, in a repeated scene."""

    @classmethod
    def from_labels(cls, labels: np.ndarray, class_id_by_label: np.ndarray, spacing: tuple[float, ...]) -> Self:
        """Measure `labels`. `class_id_by_label` is a lookup table that includes label 0."""
        labels = labels.astype(np.min_scalar_type(len(class_id_by_label) - 1), copy=False)
        regions = measure_regions(labels)
        class_ids = class_id_by_label[regions.labels].astype(np.uint8)
        return cls(labels, regions, class_ids, np.array(labels.shape), np.array(spacing))

    @classmethod
    def from_class_mask(cls, class_mask: np.ndarray, spacing: tuple[float, ...]) -> Self:
        """Return one instance for each class. `class_mask` holds class ids, or is boolean for class 1."""
        return cls.from_labels(class_mask, np.arange(256), spacing)

    def make_class_lookup(self) -> np.ndarray:
        """Return the class id by label, with 0 for the background."""
        return self.regions.make_lookup(self.class_ids)

    def select_rows(self, is_kept: np.ndarray) -> Instances:
        """Erase the other instances. There must be no fragments."""
        return Instances(
            self.labels if is_kept.all() else self.labels * self.regions.make_lookup(is_kept)[self.labels],
            self.regions.select_rows(is_kept),
            self.class_ids[is_kept],
            self.shape,
            self.spacing,
            embeddings=None if self.embeddings is None else self.embeddings[is_kept],
        )


@dataclass(frozen=True)
class FrameResult:
    """All that is kept of one segmented frame."""

    instances: Instances
    probabilities: np.ndarray
    """(class_count, h, w) uint8, where 255 is 1."""
    scores: np.ndarray
    """For each instance."""
    tokens: Tokens | None
    subregions: np.ndarray | None
    confidence: float | None


@dataclass(frozen=True)
class InstanceTable:
    """The identity table of a run: a row for each instance of each frame, ordered by frame."""

    frame_indices: np.ndarray
    ids: np.ndarray
    """The value of the instance in the masks."""
    class_ids: np.ndarray
    regions: RegionTable
    """The instance's label in its frame, and its geometry in the frame's pixels."""
    scores: np.ndarray
    """The mean probability of the instance's class within it, or NaN where it was painted or is unknown."""

    @classmethod
    def concatenate(cls, tables: Sequence[InstanceTable]) -> Self:
        return cls(
            np.concatenate([table.frame_indices for table in tables]),
            np.concatenate([table.ids for table in tables]),
            np.concatenate([table.class_ids for table in tables]),
            RegionTable.concatenate([table.regions for table in tables]),
            np.concatenate([table.scores for table in tables]),
        )

    def get_frame_rows(self, frame_index: int) -> slice:
        return slice(*np.searchsorted(self.frame_indices, (frame_index, frame_index + 1)))

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        regions = self.regions.select_rows(rows)
        return type(self)(self.frame_indices[rows], self.ids[rows], self.class_ids[rows], regions, self.scores[rows])


@dataclass(frozen=True)
class TrackGraph:
    """The links between instances through time."""

    nodes: np.ndarray
    """(N, 2) frame index and label of each row of the identity table."""
    edges: np.ndarray
    """(E, 2) indices of an earlier node and its successor. A volume is represented by its first node."""
