"""Plots and small images of what a model has learned."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from napari_cooc.core.geometry import resize_image
from napari_cooc.project.rendering import PAINTED_COLOR, Color, assign_label_colors, tile_images
from napari_cooc.project.results import Discovery

EXAMPLE_SIDE, EXAMPLES_PER_GROUP = 28, 8

type Plot = Callable[[Any], None]
"""Draws on matplotlib axes."""


class WordGroup(NamedTuple):
    color: Color
    words: Sequence[int]


class SampleFrame(NamedTuple):
    image: np.ndarray
    tokens: np.recarray
    """With `y` and `x` in the pixels of `image`."""


def plot_affinity(affinity: np.ndarray, groups: Sequence[WordGroup], axes: Any) -> None:
    """Order the words by group, and mark each group with its colour."""
    from matplotlib.patches import Rectangle

    group_indices = np.full(len(affinity), len(groups))
    for index, group in reversed(list(enumerate(groups))):
        group_indices[list(group.words)] = index
    order = np.argsort(group_indices, kind="stable")
    axes.figure.colorbar(axes.imshow(affinity[np.ix_(order, order)], vmin=0, vmax=1), ax=axes)
    counts = np.bincount(group_indices, minlength=len(groups))
    for group, count, stop in zip(groups, counts.tolist(), counts.cumsum().tolist(), strict=False):
        axes.add_patch(Rectangle((stop - count - 0.5,) * 2, count, count, fill=False, edgecolor=group.color))
    axes.set(xlabel="word", ylabel="word")


def plot_proposals(sample: Sequence[SampleFrame], groups: Sequence[WordGroup], axes: Any) -> None:
    """Each group's instances have its colour, and rejected proposals are grey."""
    tokens = np.concatenate([frame.tokens for frame in sample])
    for color, words in (WordGroup((0.6, 0.6, 0.6), [-1]), *groups):
        members = tokens[np.isin(tokens["word"], words)]
        axes.scatter(members["width"], members["likelihood"], s=8, color=color, linewidths=0)
    axes.set(xlabel="width in pixels", ylabel="score", ylim=(-0.03, 1.03))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")


def plot_lineage(result: Discovery, axes: Any) -> None:
    """Draw each track as a line through time, in its colour, between its daughters."""
    lineage, colors = result.lineage.set_index("id"), assign_label_colors(result.class_id_by_label)
    children = {parent: ids.tolist() for parent, ids in lineage.groupby("parent").groups.items()}
    order, stack = [], children.get(0, [])[::-1]
    while stack:
        order.append(stack.pop())
        stack += children.get(order[-1], [])
    leaves = [track_id for track_id in order if track_id not in children]
    rows = {track_id: float(row) for row, track_id in enumerate(leaves)}
    for track_id in reversed(order):
        rows.setdefault(track_id, np.mean([rows[child] for child in children.get(track_id, [track_id])]))

    lineage["row"] = lineage.index.map(rows)
    daughters = lineage[lineage["parent"] > 0]
    division_times = lineage["last"][daughters["parent"]].to_numpy()
    lineage.loc[daughters.index, "first"] = division_times
    line_colors = [colors.get(track_id, PAINTED_COLOR) for track_id in lineage.index]
    axes.hlines(lineage["row"], lineage["first"], lineage["last"], line_colors, linewidth=1)
    axes.vlines(division_times, daughters["row"], lineage["row"][daughters["parent"]], "grey", linewidth=0.5)
    axes.set(xlabel="frame", yticks=[])


def plot_cluster_sizes(counts: np.ndarray, axes: Any) -> None:
    """`counts[n]` is the number of clusters of n words."""
    sizes = np.flatnonzero(counts)
    axes.bar(sizes, counts[sizes], width=max(1, len(counts) / 100))
    axes.set(xlabel="words", ylabel="clusters", xlim=(0, 1.05 * len(counts)))
    axes.locator_params(integer=True)


def plot_word_examples(sample: Sequence[SampleFrame], groups: Sequence[WordGroup], axes: Any) -> None:
    """Draw a row for each group: its colour, and examples of its commonest words."""
    word_indices = np.concatenate([frame.tokens.word for frame in sample])
    frames = [frame for frame in sample for _ in range(len(frame.tokens))]
    points = np.concatenate([np.column_stack([frame.tokens.y, frame.tokens.x]) for frame in sample])
    blank, cells = np.full((1, 1, 3), 255, np.uint8), []
    for color, words in groups:
        occurrences = sorted((np.flatnonzero(word_indices == word) for word in words), key=len, reverse=True)
        occurrences = [rows for rows in occurrences[:EXAMPLES_PER_GROUP] if len(rows)]
        parts = (part for rows in occurrences for part in np.array_split(rows, EXAMPLES_PER_GROUP // len(occurrences)))
        examples = [part[len(part) // 2] for part in parts if len(part)]
        cells.append(np.full((EXAMPLE_SIDE, EXAMPLE_SIDE, 3), np.multiply(color, 255), np.uint8))
        cells += [_crop_square(frames[i].image, points[i], len(frames[i].image) / 7, EXAMPLE_SIDE) for i in examples]
        cells += [blank] * (EXAMPLES_PER_GROUP - len(examples))
    axes.imshow(tile_images(cells or [blank], EXAMPLES_PER_GROUP + 1, gap=2))
    axes.set_axis_off()


def make_thumbnail(sample: Sequence[SampleFrame], words: Sequence[int], side: int) -> np.ndarray:
    """Crop around the tokens of `words`, in the frame that has the most."""
    matches = (SampleFrame(image, tokens[np.isin(tokens.word, words)].view(np.recarray)) for image, tokens in sample)
    image, tokens = max(matches, key=lambda frame: len(frame.tokens))
    points = np.column_stack([tokens.y, tokens.x]) if len(tokens) else np.array([(0, 0), image.shape[:2]])
    low, high = np.quantile(points, (0.05, 0.95), axis=0)
    return _crop_square(image, (low + high) / 2, (high - low).max() + len(image) / 8, side)


def _crop_square(image: np.ndarray, center: np.ndarray, width: float, output_side: int) -> np.ndarray:
    side = int(np.clip(width, 1, min(image.shape[:2])))
    top, left = np.clip(center - side / 2, 0, np.subtract(image.shape[:2], side)).astype(int)
    return resize_image(image[top : top + side, left : left + side], (output_side, output_side))
