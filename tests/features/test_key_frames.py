import numpy as np
import pytest

from napari_cooc.features.key_frames import estimate_frame_flow, select_key_frames


@pytest.mark.parametrize(
    ("changes", "expected"),
    [([0] * 7 + [np.inf], (0, 3, 6, 7)), ([0, np.inf, 0, 0, np.inf], (0, 1, 2, 4)), ([1, 1, np.inf], (0, 1, 2))],
)
def test_key_frames_follow_change_and_include_both_sides_of_a_cut(changes, expected):
    assert select_key_frames(changes, max_gap=3) == expected


def test_jump_or_exposure_step_is_no_cut_and_a_new_background_is():
    backgrounds = np.random.default_rng(0).integers(200, 215, (2, 64, 64), np.uint8)
    first, jumped, cut = backgrounds[[0, 0, 1]]
    first[5:20, 5:20] = jumped[40:55, 40:55] = cut[5:20, 5:20] = 0
    jump_flow, cut_flow = (estimate_frame_flow(grey, (first, None)) for grey in (jumped, cut))
    assert not jump_flow.has_backward_flow and jump_flow.keeps_background and not cut_flow.keeps_background
    assert estimate_frame_flow(first // 2, (first, None)).keeps_background
