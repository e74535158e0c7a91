"""The minimum cut of an 8-connected pixel grid, by Boykov and Kolmogorov's max-flow algorithm (2004).

The kernels operate on the flattened grid, padded by one pixel, with these arrays:

excess : (N,) int32
    Residual terminal capacity: from the source if positive, and to the sink if negative.
capacity : (8, N) int16
    Residual capacity of the edge that leaves each pixel in each direction.
offsets : (8,) int
    Flat index offset of the neighbor in each direction.
tree : (N,) int8
    Search tree membership: SOURCE, SINK or FREE.
parent : (N,) int8
    Direction of the parent in the search tree, or TERMINAL or ORPHAN.
timestamps, depth : (N,) int32
    The augmentation count at which the path to the terminal was last verified, and the length of that path.
"""

import numpy as np

from napari_cooc.core.jit import jit

# (dy, dx) offset of the neighbor in each direction. The reverse of direction d is 7 − d.
STEPS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))
TERMINAL, ORPHAN = 8, 9  # values of `parent` that are not directions
SOURCE, SINK, FREE = 1, -1, 0  # values of `tree`
CAPACITY_SCALE = 64  # fixed-point scale: integer capacities saturate exactly
MAX_UNARY_MAGNITUDE = np.float32(1e6)  # unary terms are clipped to this, so that `excess` fits in int32


def solve_min_cut(unary: np.ndarray, pairwise_weights: np.ndarray) -> np.ndarray:
    """Find the mask that maximizes the sum of its unary terms minus the pairwise weights across its boundary.

    Parameters
    ----------
    unary : (H, W) float32 array
        Positive values favor the foreground.
    pairwise_weights : (4, H, W) float32 array
        Weights of the edges to the right, lower-left, lower and lower-right neighbors. They must be from 0 to 250,
        so that residual capacities fit in int16.

    Returns
    -------
    mask : (H, W) bool array
    """
    excess, capacity = _build_flow_network(unary, pairwise_weights)
    padded_width = unary.shape[1] + 2
    offsets = np.array([dy * padded_width + dx for dy, dx in STEPS])
    tree = _compute_max_flow(excess.ravel(), capacity.reshape(8, -1), offsets)
    return tree.reshape(excess.shape)[1:-1, 1:-1] == SOURCE


@jit
def _build_flow_network(unary: np.ndarray, pairwise_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `excess` and `capacity`, not yet flattened. A border of unconnected pixels replaces bounds checks."""
    height, width = unary.shape
    excess = np.zeros((height + 2, width + 2), np.int32)
    capacity = np.zeros((8, height + 2, width + 2), np.int16)
    for y in range(height):
        for x in range(width):
            clipped_unary = min(max(unary[y, x], -MAX_UNARY_MAGNITUDE), MAX_UNARY_MAGNITUDE)
            excess[y + 1, x + 1] = np.rint(clipped_unary * np.float32(CAPACITY_SCALE))
    for direction in range(4, 8):
        dy, dx = STEPS[direction]
        start, stop = max(-dx, 0), width - max(dx, 0)
        for y in range(height - dy):
            weights = pairwise_weights[direction - 4, y, start:stop]
            forward = capacity[direction, y + 1, start + 1 :]
            reverse = capacity[7 - direction, y + 1 + dy, start + 1 + dx :]
            for x in range(len(weights)):
                forward[x] = reverse[x] = int(weights[x] * np.float32(CAPACITY_SCALE) + np.float32(0.5))
    return excess, capacity


@jit
def _find_active_pixels(tree: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the pixels that are in a search tree and have a neighbor outside that tree."""
    is_active, max_offset = np.zeros(len(tree), np.bool_), offsets[7]
    interior_tree, interior_is_active = tree[max_offset:-max_offset], is_active[max_offset:-max_offset]
    for offset in offsets:
        neighbor_tree = tree[max_offset + offset :]
        for index in range(len(interior_tree)):
            interior_is_active[index] |= (interior_tree[index] != neighbor_tree[index]) & (interior_tree[index] != FREE)
    return is_active


@jit
def _compute_max_flow(excess: np.ndarray, capacity: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Push the maximum flow, updating `excess` and `capacity` in place, and return the final `tree`."""
    pixel_count = len(excess)
    tree = np.sign(excess).astype(np.int8)
    parent = np.full(pixel_count, TERMINAL, np.int8)
    timestamps, depth = np.zeros(pixel_count, np.int32), np.ones(pixel_count, np.int32)
    queue = np.empty(pixel_count, np.int32)  # ring buffer of active pixels
    is_queued = _find_active_pixels(tree, offsets)
    orphans = np.empty(pixel_count, np.int32)  # stack
    head = tail = timestamp = 0
    for pixel in range(pixel_count):
        queue[tail] = pixel
        tail += is_queued[pixel]

    while head != tail:
        # Growth stage: add free neighbors to the tree, until an unsaturated edge (the bridge) reaches the other tree.
        pixel, terminal, bridge_direction = queue[head], tree[queue[head]], -1
        for direction in range(8 if terminal != FREE else 0):
            neighbor = pixel + offsets[direction]
            residual = capacity[direction, pixel] if terminal == SOURCE else capacity[7 - direction, neighbor]
            if tree[neighbor] == terminal or not residual:
                continue
            if tree[neighbor] != FREE:
                bridge_direction = direction
                break
            tree[neighbor], parent[neighbor] = terminal, 7 - direction
            timestamps[neighbor], depth[neighbor] = timestamps[pixel], depth[pixel] + 1
            if not is_queued[neighbor]:
                queue[tail], is_queued[neighbor] = neighbor, True
                tail = (tail + 1) % pixel_count
        if bridge_direction < 0:
            is_queued[pixel] = False
            head = (head + 1) % pixel_count
            continue

        # Augmentation stage, with the bridge oriented from the source tree to the sink tree.
        bridge_start, bridge_direction = (
            (pixel, bridge_direction)
            if terminal == SOURCE
            else (pixel + offsets[bridge_direction], 7 - bridge_direction)
        )
        orphan_count = _augment_path(bridge_start, bridge_direction, excess, capacity, offsets, parent, orphans)
        timestamp += 1

        # Adoption stage: an orphan with no valid parent becomes free, and its children become orphans.
        while orphan_count:
            orphan_count -= 1
            orphan = orphans[orphan_count]
            if _adopt_orphan(orphan, timestamp, capacity, offsets, tree, parent, timestamps, depth):
                continue
            for direction in range(8):
                neighbor = orphan + offsets[direction]
                if tree[neighbor] == tree[orphan]:
                    if not is_queued[neighbor]:
                        queue[tail], is_queued[neighbor] = neighbor, True
                        tail = (tail + 1) % pixel_count
                    if parent[neighbor] == 7 - direction:
                        parent[neighbor], orphans[orphan_count] = ORPHAN, neighbor
                        orphan_count += 1
            tree[orphan] = FREE
    return tree


@jit
def _augment_path(
    bridge_start: int,
    bridge_direction: int,
    excess: np.ndarray,
    capacity: np.ndarray,
    offsets: np.ndarray,
    parent: np.ndarray,
    orphans: np.ndarray,
) -> int:
    """Push the bottleneck flow along the source-to-sink path through the bridge edge.

    Writes the pixels whose parent edge becomes saturated to `orphans`, and returns their count.
    """
    bridge_end = bridge_start + offsets[bridge_direction]
    flow, orphan_count = capacity[bridge_direction, bridge_start], 0
    for pixel, terminal in ((np.int64(bridge_start), SOURCE), (np.int64(bridge_end), SINK)):
        while parent[pixel] != TERMINAL:
            direction, parent_pixel = parent[pixel], pixel + offsets[parent[pixel]]
            residual = capacity[7 - direction, parent_pixel] if terminal == SOURCE else capacity[direction, pixel]
            flow = min(flow, residual)
            pixel = parent_pixel
        flow = min(flow, terminal * excess[pixel])

    capacity[bridge_direction, bridge_start] -= flow
    capacity[7 - bridge_direction, bridge_end] += flow
    for pixel, terminal in ((np.int64(bridge_start), SOURCE), (np.int64(bridge_end), SINK)):
        while parent[pixel] != TERMINAL:
            direction, parent_pixel = parent[pixel], pixel + offsets[parent[pixel]]
            capacity[7 - direction, parent_pixel] -= terminal * flow
            capacity[direction, pixel] += terminal * flow
            residual = capacity[7 - direction, parent_pixel] if terminal == SOURCE else capacity[direction, pixel]
            if not residual:
                parent[pixel], orphans[orphan_count] = ORPHAN, pixel
                orphan_count += 1
            pixel = parent_pixel
        excess[pixel] -= terminal * flow
        if not excess[pixel]:
            parent[pixel], orphans[orphan_count] = ORPHAN, pixel
            orphan_count += 1
    return orphan_count


@jit
def _adopt_orphan(
    orphan: int,
    timestamp: int,
    capacity: np.ndarray,
    offsets: np.ndarray,
    tree: np.ndarray,
    parent: np.ndarray,
    timestamps: np.ndarray,
    depth: np.ndarray,
) -> bool:
    """Attach `orphan` to the neighbor in its tree with the shortest valid path to the terminal.

    Returns False if there is no such neighbor.
    """
    terminal, min_path_length = tree[orphan], len(tree)
    for direction in range(8):
        neighbor = orphan + offsets[direction]
        residual = capacity[7 - direction, neighbor] if terminal == SOURCE else capacity[direction, orphan]
        if tree[neighbor] != terminal or not residual:
            continue
        ancestor, path_length = neighbor, 0
        while timestamps[ancestor] != timestamp and parent[ancestor] < TERMINAL:
            ancestor += offsets[parent[ancestor]]
            path_length += 1
        if parent[ancestor] == ORPHAN:
            continue
        path_length += depth[ancestor] if timestamps[ancestor] == timestamp else 1
        if path_length < min_path_length:
            min_path_length, best_direction = path_length, direction
        # Cache the depths along the verified path.
        ancestor = neighbor
        while timestamps[ancestor] != timestamp:
            timestamps[ancestor], depth[ancestor] = timestamp, path_length
            if parent[ancestor] == TERMINAL:
                break
            ancestor += offsets[parent[ancestor]]
            path_length -= 1
    if min_path_length == len(tree):
        return False
    parent[orphan], timestamps[orphan], depth[orphan] = best_direction, timestamp, min_path_length + 1
    return True
