"""Region fusion for mean shift, by union-find on a region adjacency graph.

Colors are divided by the color bandwidth. `regions` is a (region_count, 4) float32 array of (L, u, v, area) rows,
`edges` is an (edge_count, 2) int32 array of adjacent regions, and `parents` is a union-find forest.
"""

import numpy as np

from napari_cooc.core.jit import jit

MAX_COMPONENT_SQUARED_DISTANCE = 0.02  # adjacent pixels whose modes are closer are in one connected component
MAX_FUSION_SQUARED_DISTANCE = 0.25  # adjacent regions are fused within half a bandwidth
FUSION_ITERATIONS = 4
AREA_COLUMN = 3  # in `regions`


def fuse_regions(mode_indices: np.ndarray, mode_colors: np.ndarray, min_size: int) -> np.ndarray:
    """Fuse adjacent regions of similar color, then merge those under `min_size` pixels into the most similar neighbor.

    `mode_indices` is (H, W) int32 and indexes `mode_colors`, which is (mode_count, 3) float32.
    Returns (H, W) int32 labels, numbered consecutively from 0.
    """
    component_labels, regions, edges = _label_mode_components(mode_indices, mode_colors)
    region_by_component = np.arange(len(regions), dtype=np.int32)
    for _ in range(FUSION_ITERATIONS):
        parents = _union_similar_regions(regions, edges)
        regions, edges = _contract_graph(parents, regions, edges, region_by_component)
    while len(edges) and regions[:, AREA_COLUMN].min() < min_size:
        parents = _union_small_regions(regions, edges, min_size)
        regions, edges = _contract_graph(parents, regions, edges, region_by_component)
    return region_by_component.take(component_labels)


@jit
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]  # path halving
        node = parents[node]
    return node


@jit
def _union_sets(parents: np.ndarray, a: int, b: int) -> None:
    """Merge the sets of nodes `a` and `b` under the lower root, so that a parent's index never exceeds its child's."""
    a, b = _find_root(parents, a), _find_root(parents, b)
    parents[max(a, b)] = min(a, b)


@jit
def _label_sets(parents: np.ndarray) -> int:
    """Overwrite `parents` with consecutive set labels, and return the set count.

    One pass is sufficient, because every parent precedes its children.
    """
    set_count = 0
    for node in range(len(parents)):
        if parents[node] == node:
            parents[node] = set_count
            set_count += 1
        else:
            parents[node] = parents[parents[node]]
    return set_count


@jit
def _compute_squared_distance(colors: np.ndarray, a: int, b: int) -> float:
    """Return the squared Euclidean distance between rows `a` and `b` of `colors`, over the first three columns."""
    return (colors[a, 0] - colors[b, 0]) ** 2 + (colors[a, 1] - colors[b, 1]) ** 2 + (colors[a, 2] - colors[b, 2]) ** 2


@jit
def _label_mode_components(
    mode_indices: np.ndarray, mode_colors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Label the 4-connected components of near-equal mode color. Returns (H, W) int32 labels, `regions` and `edges`."""
    height, width = mode_indices.shape
    mode_by_pixel = mode_indices.ravel()
    parents = np.arange(height * width).astype(np.int32)
    edges = np.empty((2 * height * width, 2), np.int32)
    edge_count = 0
    for row in range(height):
        for pixel in range(row * width, (row + 1) * width):
            if pixel > row * width:
                left_distance = _compute_squared_distance(mode_colors, mode_by_pixel[pixel], mode_by_pixel[pixel - 1])
                if left_distance < MAX_COMPONENT_SQUARED_DISTANCE:
                    parents[pixel] = parents[pixel - 1]
                else:
                    edges[edge_count, 0], edges[edge_count, 1] = pixel, pixel - 1
                    edge_count += 1
            if row > 0 and parents[pixel] != parents[pixel - width]:
                top_distance = _compute_squared_distance(
                    mode_colors, mode_by_pixel[pixel], mode_by_pixel[pixel - width]
                )
                if top_distance < MAX_COMPONENT_SQUARED_DISTANCE:
                    _union_sets(parents, pixel, pixel - width)
                else:
                    edges[edge_count, 0], edges[edge_count, 1] = pixel, pixel - width
                    edge_count += 1
    component_count = _label_sets(parents)
    labels = parents
    sums = np.zeros((component_count, 4), np.float32)
    for pixel in range(len(labels)):
        _accumulate_color(sums, labels[pixel], mode_colors, mode_by_pixel[pixel], np.float32(1))
    return labels.reshape(height, width), _divide_by_area(sums), _relabel_edges(edges[:edge_count], labels)


@jit
def _accumulate_color(sums: np.ndarray, target_row: int, colors: np.ndarray, source_row: int, area: np.float32) -> None:
    """Add `colors[source_row]`, weighted by `area`, and `area` itself to `sums[target_row]`."""
    for channel in range(3):
        sums[target_row, channel] += area * colors[source_row, channel]
    sums[target_row, AREA_COLUMN] += area


@jit
def _divide_by_area(sums: np.ndarray) -> np.ndarray:
    """Convert the color sums to means in place, and return the array as `regions`."""
    for row in range(len(sums)):
        for channel in range(3):
            sums[row, channel] /= sums[row, AREA_COLUMN]
    return sums


@jit
def _relabel_edges(edges: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Map the endpoints of `edges` through `labels` and remove self-loops, in place. Returns the remaining edges."""
    edge_count = 0
    for edge in range(len(edges)):
        a, b = labels[edges[edge, 0]], labels[edges[edge, 1]]
        edges[edge_count, 0], edges[edge_count, 1] = a, b
        edge_count += a != b
    return edges[:edge_count]


@jit
def _union_similar_regions(regions: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return `parents` in which adjacent regions within MAX_FUSION_SQUARED_DISTANCE are in one set."""
    parents = np.arange(len(regions)).astype(np.int32)
    for edge in range(len(edges)):
        if _compute_squared_distance(regions, edges[edge, 0], edges[edge, 1]) < MAX_FUSION_SQUARED_DISTANCE:
            _union_sets(parents, edges[edge, 0], edges[edge, 1])
    return parents


@jit
def _union_small_regions(regions: np.ndarray, edges: np.ndarray, min_size: int) -> np.ndarray:
    """Return `parents` in which each region under `min_size` pixels is in the set of its nearest neighbor in color."""
    nearest_neighbors = np.zeros(len(regions), np.int32)
    min_distances = np.full(len(regions), np.inf, np.float32)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        distance = _compute_squared_distance(regions, a, b)
        if distance < min_distances[a]:
            min_distances[a], nearest_neighbors[a] = distance, b
        if distance < min_distances[b]:
            min_distances[b], nearest_neighbors[b] = distance, a
    parents = np.arange(len(regions)).astype(np.int32)
    for region in range(len(regions)):
        if regions[region, AREA_COLUMN] < min_size:
            _union_sets(parents, region, nearest_neighbors[region])
    return parents


@jit
def _contract_graph(
    parents: np.ndarray, regions: np.ndarray, edges: np.ndarray, region_by_component: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Contract each set of `parents` to one region, and return the new `regions` and `edges`.

    Updates `region_by_component` in place, and overwrites `parents` and `edges`.
    """
    set_count = _label_sets(parents)
    labels = parents
    sums = np.zeros((set_count, 4), np.float32)
    for region in range(len(regions)):
        _accumulate_color(sums, labels[region], regions, region, regions[region, AREA_COLUMN])
    for component in range(len(region_by_component)):
        region_by_component[component] = labels[region_by_component[component]]
    return _divide_by_area(sums), _relabel_edges(edges, labels)
