import numpy as np
import pytest

from napari_cooc.tracking.swaps import undo_swaps
from napari_cooc.tracking.tracklets import Tracklets


@pytest.mark.parametrize(("difference", "is_undone"), [(4.0, True), (0.2, False)])
def test_exchange_at_an_encounter_is_undone_if_the_animals_differ(difference, is_undone):
    """Rows 0 and 1 are two animals, and row 2 holds both."""
    tracklets = Tracklets(
        np.array([0, 1, -1]), np.array([[0.0], [difference]]), np.full(2, 100), np.array([difference**2])
    )
    rows = np.repeat([[0, 1], [2, 2], [1, 0]], [100, 3, 100], axis=0)
    assert undo_swaps(rows, tracklets)[[0, -1]].tolist() == [[0, 1], [0, 1] if is_undone else [1, 0]]
