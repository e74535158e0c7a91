import numpy as np
import pytest

import napari_cooc as cooc
from napari_cooc import samples


@pytest.mark.parametrize(
    ("method", "preset", "min_iou"),
    [
        (cooc.discover, "default", 0.9),
        (cooc.discover, "classic", 0.35),  # without motion, its best object is a part of the horse
        (cooc.discover, "paper", 0.8),
        (cooc.cosegment, "default", 0.9),
        (cooc.cosegment, "classic", 0.9),
        (cooc.cosegment, "paper", 0.15),  # one image is too few for its shape prior
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_photo_is_segmented(method, preset, min_iou, horse_truth, compute_iou, tmp_path):
    method(min(samples.HORSES.iterdir()), preset=preset).save(tmp_path)
    result = cooc.load(tmp_path)
    masks = np.asarray(result.masks)
    assert masks.shape == (1, *horse_truth[0].shape)
    assert max(compute_iou(masks[0] == mask_id, horse_truth[0]) for mask_id in np.unique(masks)[1:]) > min_iou
    assert not len(result.track_graph.edges)


@pytest.mark.parametrize("method", [cooc.discover, cooc.cosegment])
@pytest.mark.parametrize("preset", ["default", "classic"])
def test_one_image_of_cells_is_segmented_and_numbered(method, preset, make_cells, compute_iou):
    frames, labels = make_cells(1)
    mask = method(frames[0], preset=preset).mask(0)
    assert compute_iou(mask, labels[0]) > 0.9
    assert np.unique(mask).tolist() == list(range(13))
