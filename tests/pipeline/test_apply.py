"""`Model.apply`: the fitted channels, and a user's components."""

from dataclasses import dataclass

import numpy as np
import pytest

import napari_cooc as cooc
from napari_cooc.core.links import Links
from napari_cooc.core.types import Instances, ProbabilityMaps


@dataclass(frozen=True)
class ThresholdModel:
    """Foreground is where the native pixel value lies from `low` to `high`."""

    low: float
    high: float
    class_count: int = 1

    def predict_probabilities(self, frame, features) -> ProbabilityMaps:
        assert features is None and frame.pixels.dtype == np.uint16
        is_foreground = (frame.pixels[..., 0] >= self.low) & (frame.pixels[..., 0] <= self.high)
        return ProbabilityMaps(np.float32([is_foreground] * self.class_count))


@dataclass(frozen=True)
class ModelWithFeatures:
    def extract_features(self, frame) -> np.ndarray:
        return frame.pixels[..., 0] > 3000

    def predict_probabilities(self, frame, features) -> ProbabilityMaps:
        return ProbabilityMaps(np.float32([features]))


@dataclass(frozen=True)
class RowRefiner:
    """Keeps the instances whose centroid lies above `max_row`."""

    max_row: float

    def refine_masks(self, frame, maps, instances):
        is_kept = instances.regions.make_lookup(instances.regions.centroids[:, 0] < self.max_row)
        labels = instances.labels * is_kept[instances.labels]
        return Instances.from_labels(labels, instances.make_class_lookup(), frame.spacing)


@dataclass(frozen=True)
class TopmostLinker:
    """Links the topmost instance of each frame into one track, and drops the others."""

    def link_instances(self, frames):
        rows_by_frame = [frame.regions.centroids[:, 0] for frame in frames]
        return Links(np.concatenate([np.arange(len(rows)) == rows.argmin() for rows in rows_by_frame]).astype(int))


@pytest.fixture(scope="module", params=[cooc.discover, cooc.cosegment])
def model(request, make_cells):
    return request.param(make_cells()[0]).model


@pytest.fixture(scope="module")
def two_channels(make_cells):
    """TCYX frames whose channels show different cells, and the labels of each channel."""
    frames, labels = zip(make_cells(seed=1), make_cells(seed=2), strict=True)
    return np.stack(frames, axis=1), labels


@pytest.mark.parametrize("method", [cooc.discover, cooc.cosegment])
def test_apply_uses_the_fitted_channels_unless_others_are_given(method, two_channels, compute_iou, tmp_path):
    frames, labels = two_channels
    result = method(frames, axes="TCYX", channels=[1])
    assert compute_iou(result.masks, labels[1]) > 0.9
    result.save(tmp_path)
    for model in (result.model, cooc.load(tmp_path).model):
        np.testing.assert_array_equal(model.apply(frames, axes="TCYX").masks, result.masks)
        np.testing.assert_array_equal(model.apply(cooc.read(frames, axes="TCYX")).masks, result.masks)
        np.testing.assert_array_equal(model.apply(frames[:, 1]).masks, result.masks)
        assert compute_iou(model.apply(frames, axes="TCYX", channels=[0]).masks, labels[0]) > 0.9


def test_apply_rejects_another_channel_count(two_channels):
    model = cooc.discover(two_channels[0], axes="TCYX", channels=[1]).model
    with pytest.raises(cooc.CoocError, match=r"fitted on channels \[1\] of 2.*has 4.*channels="):
        model.apply(np.tile(two_channels[0], (1, 2, 1, 1)), axes="TCYX")


def test_foreground_model_replaces_the_fitted_model(model, make_cells, compute_iou, tmp_path):
    frames, labels = make_cells()
    frames[labels == 1] = 4000
    for foreground_model, expected in (
        (ThresholdModel(3000, 5000), labels == 1),
        (ThresholdModel(800, 3000), labels > 1),
        (ModelWithFeatures(), labels == 1),
    ):
        masks = np.asarray(model.apply(frames, foreground_model=foreground_model, cache=tmp_path).masks)
        assert compute_iou(masks, expected) > 0.9
        assert masks.max() == len(np.unique(labels[expected]))


def test_foreground_model_with_another_class_count_is_rejected(model, make_cells):
    with pytest.raises(cooc.CoocError, match="foreground_model gave 2 maps"):
        model.apply(make_cells()[0], foreground_model=ThresholdModel(800, 3000, class_count=2))


def test_refiners_run_on_separate_instances(model, make_cells, tmp_path):
    frames = make_cells()[0]
    rows = model.apply(frames, cache=tmp_path).measurements.y
    for max_row in (60.5, 100.5):
        refined = model.apply(frames, refiners=[RowRefiner(max_row)], cache=tmp_path)
        assert 0 < len(refined.measurements) < len(rows)
        assert sorted(refined.measurements.y) == sorted(rows[rows < max_row])


def test_linker_sets_the_ids_and_the_track_graph(model, make_cells, tmp_path):
    frames = make_cells()[0]
    min_rows = model.apply(frames, cache=tmp_path).measurements.groupby("frame").y.min()
    result = model.apply(frames, linker=TopmostLinker(), cache=tmp_path)
    assert np.unique(np.asarray(result.masks)).tolist() == [0, 1]
    assert result.measurements.y.tolist() == min_rows.tolist()
    assert result.track_graph.edges.tolist() == [[index, index + 1] for index in range(5)]
