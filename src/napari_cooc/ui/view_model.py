"""What a run has computed so far, in one form for layers, tables and plots. It is built off the GUI thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from napari_cooc.config.schema import ContextSettings
from napari_cooc.core.geometry import rescale_points, resize_longest_side
from napari_cooc.core.objects import Object
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.io.layout import Layout
from napari_cooc.io.stack import Stack
from napari_cooc.pipeline.repeated import CRITERIA
from napari_cooc.project.rendering import get_class_color
from napari_cooc.project.results import Cosegmentation, Discovery
from napari_cooc.project.views import Segmentations
from napari_cooc.ui import figures
from napari_cooc.ui.figures import Plot, SampleFrame, WordGroup

SAMPLE_FRAME_COUNT, SAMPLE_SIDE, THUMBNAIL_SIDE = 8, 320, 40
PROPOSALS_NAME = "proposals"

type ImageCache = dict[tuple[str, int], np.ndarray]


@dataclass
class ResultViewModel:
    method: str
    layout: Layout
    stack: Stack | None
    result: Discovery | Cosegmentation | None = None
    tokens: Sequence[np.recarray] | None = None
    segmentations: dict[str, Callable[[int], np.ndarray]] = field(default_factory=dict)
    """A reader of frames for each segmenter's name."""
    read_map: Callable[[int, int | None], np.ndarray] | None = None
    """From a frame index, and an object's id or None for all."""
    affinity: np.ndarray | None = None
    objects: Sequence[Object] | None = None
    thumbnails: list[np.ndarray] = field(default_factory=list)
    plots: dict[str, Plot] = field(default_factory=dict)

    @classmethod
    def from_result(cls, result: Discovery | Cosegmentation) -> Self:
        view = cls(result.method, result.layout, result.stack, result, read_map=result.read_probabilities)
        view.affinity = result.model.affinity
        if isinstance(result, Cosegmentation):
            view.tokens, view.segmentations = result.parts, {"subregions": partial(result.subregions.read_plane, 0)}
        else:
            view.tokens, view.objects = result.tokens, result.objects
        if result.frames.segmentations is not None and result.model.selection.scene != "large":
            view.segmentations = {PROPOSALS_NAME: partial(_read_proposals, result.frames.segmentations, result.layout)}
        elif isinstance(result, Discovery) and result.segmentations is not None:
            view.set_segmentations(result.segmentations, result.model.settings.contexts)
        return view

    @property
    def input_name(self) -> str:
        """The name of the layer that stands in for a missing input."""
        return "previews" if self.result and self.result.frames.previews else "input not found"

    def set_segmentations(self, segmentations: Segmentations, settings: ContextSettings) -> None:
        names = settings.model_dump(mode="json")["segmenters"]
        self.segmentations = {f"{i + 1}. {name}": partial(segmentations.read_plane, i) for i, name in enumerate(names)}

    def read_image(self, index: int) -> np.ndarray:
        return self.result.read_image(index) if self.result else self.stack.read_rgb(index)  # type: ignore[union-attr]

    def add_figures(self, image_cache: ImageCache) -> Self:
        """Add thumbnails and plots. `image_cache` keeps the sample's images for the next run."""
        if self.tokens is None:
            return self
        has_proposals = PROPOSALS_NAME in self.segmentations
        indices = sample_uniform_indices(
            len(self.layout), CRITERIA.sample_frame_count if has_proposals else SAMPLE_FRAME_COUNT
        )
        sample = [self._read_sample_frame(index, image_cache) for index in indices]
        objects = self.result.model.objects if self.result else self.objects
        groups = [WordGroup(get_class_color(item.id), item.words) for item in objects or ()]
        if has_proposals:
            self.plots["Proposals, accepted and rejected"] = partial(figures.plot_proposals, sample, groups)
        if isinstance(self.result, Discovery) and len(self.result.edges):
            self.plots["Lineage"] = partial(figures.plot_lineage, self.result)
        if self.affinity is not None:
            self.plots["Affinity of words, by object"] = partial(figures.plot_affinity, self.affinity, groups)
        if self.affinity is not None and self.objects is not None:
            object_sizes = np.bincount([len(item.words) for item in self.objects] or [0], minlength=1) * bool(groups)
            sizes = getattr(self.result and self.result.model.weights, "cluster_sizes", object_sizes)
            self.plots["Clusters by size"] = partial(figures.plot_cluster_sizes, sizes)
        if self.objects is not None:
            self.plots["Each object's words"] = partial(figures.plot_word_examples, sample, groups)
            self.thumbnails = [figures.make_thumbnail(sample, item.words, THUMBNAIL_SIDE) for item in self.objects]
        if self.method == "cosegment":
            groups = _group_words_by_likelihood(sample)
            self.plots["The codebook, from object to background"] = partial(figures.plot_word_examples, sample, groups)
        return self

    def _read_sample_frame(self, index: int, image_cache: ImageCache) -> SampleFrame:
        assert self.tokens is not None
        key = (self.stack.key if self.stack else str(id(self.result))), index
        if key not in image_cache:
            image_cache[key] = resize_longest_side(self.read_image(index), SAMPLE_SIDE)
        image, tokens = image_cache[key], self.tokens[index]
        points = np.column_stack([tokens.y, tokens.x])
        tokens.y, tokens.x = rescale_points(points, self.layout.sizes[index], image.shape[:2]).T
        return SampleFrame(image, tokens)


def _read_proposals(planes: Sequence[np.ndarray], layout: Layout, index: int) -> np.ndarray:
    return layout.upsample_to_frame(planes[index][0], index, is_labels=True)


def _group_words_by_likelihood(sample: Sequence[SampleFrame], group_count: int = 8) -> list[WordGroup]:
    """Each group is as bright as its words' parts are likely."""
    parts: Any = np.concatenate([frame.tokens[frame.tokens.word >= 0] for frame in sample])
    words, inverse = np.unique(parts["word"], return_inverse=True)
    means = np.bincount(inverse, parts["likelihood"]) / np.bincount(inverse)
    groups = [rows for rows in np.array_split(np.argsort(-means), group_count) if len(rows)]
    return [
        WordGroup(tuple(np.multiply(get_class_color(1), means[rows].mean())), words[rows].tolist()) for rows in groups
    ]
