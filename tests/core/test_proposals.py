import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.draw import disk

from napari_cooc.core.proposals import suppress_duplicates
from napari_cooc.core.views import View, fit_tone_curve
from napari_cooc.features.outlines import make_proposals, measure_outline
from napari_cooc.hybrid_graph.proposal_graph import score_proposals
from napari_cooc.masks.packing import pack_proposals

SIZE = (120, 160)


def draw_disk(row, column, radius):
    mask = np.zeros(SIZE, bool)
    mask[disk((row, column), radius, shape=SIZE)] = True
    return mask


def propose_masks(masks, box=(0, 0, *SIZE), frame_size=SIZE):
    view = View(200 * np.any(masks, axis=0)[..., None].astype(np.float32), box, frame_size)
    outlines = [measure_outline(view, mask, (0, 0)) for mask in masks]
    return make_proposals(view, outlines, np.full(len(masks), 0.9), np.zeros((len(masks), 0)))


@given(st.lists(st.tuples(st.integers(20, 100), st.integers(20, 140), st.integers(12, 30)), min_size=2, max_size=5))
def test_overlaps_and_drawn_masks_match_the_pixels(disks):
    masks = np.array([draw_disk(*parameters) for parameters in disks])
    proposals, rows = propose_masks(masks), masks.reshape(len(masks), -1).astype(float)
    errors = proposals.measure_overlaps().toarray() - (rows @ rows.T - np.diag(proposals.areas))
    assert (np.abs(errors) <= 0.08 * np.minimum.outer(proposals.areas, proposals.areas)).all()
    assert ((proposals.draw_labels((0, 0, *SIZE), SIZE) == 1) != masks[0]).sum() <= 0.03 * masks[0].sum()


def test_proposal_of_a_magnified_view_is_in_the_frames_pixels():
    proposals = propose_masks([draw_disk(60, 80, 20)], (100, 200, 160, 280), (500, 500))
    coordinates = np.argwhere(proposals.draw_labels((0, 0, 500, 500), (500, 500)))
    assert proposals.widths == pytest.approx([20], abs=0.5)
    np.testing.assert_allclose(coordinates.mean(axis=0), (129.75, 239.75), atol=0.3)


def test_mask_is_dropped_only_where_the_frame_continues_beyond_the_view():
    image, mask = np.zeros((*SIZE, 1), np.float32), draw_disk(5, 80, 20)
    assert measure_outline(View(image, (0, 0, *SIZE), (500, 500)), mask, (0, 0)) is not None
    assert measure_outline(View(image, (10, 0, 130, 160), (500, 500)), mask, (0, 0)) is None


def test_best_of_duplicates_is_kept():
    assert suppress_duplicates([np.arange(10), np.arange(9), np.arange(5, 20)], np.array([0.8, 0.9, 0.7])) == [1, 2]


@pytest.mark.parametrize(("whole_value", "expected"), [(1.9, [1, 2]), (2.1, [0])])
def test_whole_replaces_its_parts_only_if_it_is_worth_more(whole_value, expected):
    proposals = propose_masks(
        [draw_disk(60, 80, 40), draw_disk(60, 62, 15), draw_disk(60, 98, 15), draw_disk(10, 10, 6)]
    )
    values = np.array([whole_value, 1, 1, -0.1])
    assert pack_proposals(values, proposals.areas, proposals.measure_overlaps()).tolist() == expected


def test_proposal_that_does_not_recur_scores_below_those_that_do():
    proposals = propose_masks([draw_disk(20, 20 + 30 * index, 10) for index in range(5)] + [draw_disk(80, 80, 32)])
    result = score_proposals(proposals, proposals.measure_overlaps(), proposals.widths)
    assert result.likelihoods[:5].min() > 0.9 and result.likelihoods[5] < 0.01
    assert result.scores[:5].min() > result.scores[5] + 0.3


def test_tone_curve_raises_faint_objects_and_does_not_stretch_noise():
    rng = np.random.default_rng(0)
    levels = rng.normal(10 + 10 * draw_disk(60, 80, 45) + 230 * draw_disk(60, 80, 10), 0.5).astype(np.float32)
    background, faint, bright = np.interp([10, 20, 250], *fit_tone_curve([levels[..., None]]))
    assert faint - background > 0.15 * (bright - background)
    noise = rng.normal(100, 5, (*SIZE, 1)).astype(np.float32)
    assert np.interp(noise, *fit_tone_curve([noise])).std() <= 21
