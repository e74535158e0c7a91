import numpy as np

import napari_cooc as cooc


def test_masks_have_the_size_of_each_image_and_overlap_the_horse(paper_cosegmentation, horse_truth, compute_iou):
    result, ious, precisions = paper_cosegmentation, [], []
    for mask, likelihood, truth in zip(result.masks, result.likelihood, horse_truth[:6], strict=True):
        assert mask.shape == likelihood.shape == truth.shape
        assert set(np.unique(mask)) == {0, 255}
        assert likelihood[truth].mean() > 1.5 * likelihood[~truth].mean()
        ious.append(compute_iou(mask, truth))
        precisions.append(truth[mask > 0].mean())
    # The horses cover 13% to 22% of their images, which is the precision, and bounds the IoU, of a random mask.
    assert np.count_nonzero(np.array(precisions) > 0.6) >= 5
    assert np.mean(ious) > 0.33 and max(ious) > 0.8


def test_one_worker_and_apply_reproduce_the_masks(horse_directory, paper_cosegmentation):
    serial = cooc.cosegment(horse_directory, preset="paper", workers=1)
    for result in (serial, paper_cosegmentation.model.apply(horse_directory)):
        assert all(map(np.array_equal, result.masks, paper_cosegmentation.masks, strict=True))


def test_image_without_parts_has_an_empty_mask(paper_cosegmentation):
    assert not np.asarray(paper_cosegmentation.model.apply(np.full((80, 120, 3), 90, np.uint8)).masks).any()
