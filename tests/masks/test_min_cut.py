import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from napari_cooc.masks.min_cut import solve_min_cut


@given(st.integers(1, 25), st.integers(1, 25), st.integers(1, 12), st.integers(0, 999))
def test_cut_cost_equals_scipy_maximum_flow(height, width, weight_limit, seed):
    rng = np.random.default_rng(seed)
    unary = rng.integers(-20, 21, (height, width))
    pairwise_weights = rng.integers(0, weight_limit, (4, height, width))
    source, sink = unary.size, unary.size + 1
    capacities = np.zeros((unary.size + 2, unary.size + 2), np.int32)
    capacities[source, :source] = unary.ravel().clip(min=0)
    capacities[:source, sink] = (-unary).ravel().clip(min=0)
    for y, x in np.ndindex(unary.shape):
        for weight, (dy, dx) in zip(pairwise_weights[:, y, x], [(0, 1), (1, -1), (1, 0), (1, 1)], strict=True):
            if y + dy < height and 0 <= x + dx < width:
                pixel, neighbor = y * width + x, (y + dy) * width + x + dx
                capacities[pixel, neighbor] = capacities[neighbor, pixel] = weight
    mask = solve_min_cut(unary.astype(np.float32), pairwise_weights.astype(np.float32))
    is_source_side = np.append(mask, [True, False])
    cut_cost = capacities[np.ix_(is_source_side, ~is_source_side)].sum()
    assert cut_cost == maximum_flow(csr_array(capacities), source, sink).flow_value
