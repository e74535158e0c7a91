"""Colours for ids, and images of frames with their masks."""

import colorsys
from collections import Counter
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from napari_cooc.core.geometry import resize_labels, resize_longest_side
from napari_cooc.core.sampling import sample_uniform_indices
from napari_cooc.project.project import Project

type Color = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

CELL_SIDE = 256
HSV_SHADES = ((0, 0.9, 1), (0.03, 0.4, 1), (-0.03, 1, 0.6), (0.06, 0.8, 0.8), (-0.06, 0.65, 1))  # hues are offsets
PAINTED_COLOR = (1.0, 1.0, 1.0)


def get_class_color(class_id: int, shade_index: int = 0) -> Color:
    """Hues advance by the golden ratio, which keeps consecutive ids apart."""
    hue_offset, saturation, value = HSV_SHADES[shade_index % len(HSV_SHADES)]
    return colorsys.hsv_to_rgb((0.14 + 0.618034 * (class_id - 1) + hue_offset) % 1, saturation, value)


def assign_label_colors(class_id_by_label: Mapping[int, int]) -> dict[int, Color]:
    """Give the instances of a class shades of its colour, or different hues if there is only one class."""
    colors, counts, has_one_class = {}, Counter[int](), len(set(class_id_by_label.values())) == 1
    for label, class_id in sorted(class_id_by_label.items()):
        index = counts[class_id]
        colors[label] = get_class_color(class_id + index) if has_one_class else get_class_color(class_id, index)
        counts[class_id] += 1
    return colors


def draw_overlay(image: np.ndarray, mask: np.ndarray, colors: Mapping[int, Color]) -> np.ndarray:
    labels, indices = np.unique(mask, return_inverse=True)
    palette = np.array([colors.get(label, PAINTED_COLOR) for label in labels.tolist()]) * 255
    is_outline = cv2.erode(indices.astype(np.float32), np.ones((3, 3), np.uint8)) != indices
    opacity = np.where(is_outline, 1, 0.45 * (mask > 0))[..., None]
    return (image * (1 - opacity) + palette[indices] * opacity).astype(np.uint8)


def tile_images(images: Sequence[np.ndarray], column_count: int, gap: int = 4) -> np.ndarray:
    """Arrange RGB `images` in rows, on white."""
    height, width = np.max([image.shape[:2] for image in images], axis=0) + gap
    sheet = np.full((-(-len(images) // column_count) * height, column_count * width, 3), 255, np.uint8)
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        sheet[row * height :, column * width :][: image.shape[0], : image.shape[1]] = image
    return sheet


def draw_contact_sheet(project: Project, frame_count: int, column_count: int) -> np.ndarray:
    """Draw up to `frame_count` evenly spaced frames with their masks."""
    cells, colors = [], assign_label_colors(project.class_id_by_label)
    for index in sample_uniform_indices(len(project.layout), frame_count):
        image = resize_longest_side(project.read_image(index), CELL_SIDE)
        cells.append(draw_overlay(image, resize_labels(project.mask(index), image.shape[:2]), colors))
    return tile_images(cells, min(column_count, len(cells)))


def draw_gallery(projects: Sequence[Project], column_count: int = 5) -> np.ndarray:
    """Draw one row of frames for each of `projects`."""
    rows = [draw_contact_sheet(project, column_count, column_count) for project in projects]
    width = max(row.shape[1] for row in rows)
    return np.concatenate([np.pad(r, ((0, 0), (0, width - r.shape[1]), (0, 0)), constant_values=255) for r in rows])


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """Return the content of a file with `suffix` for an RGB or single-channel `image`."""
    return cv2.imencode(suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tobytes()
