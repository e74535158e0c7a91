import numpy as np

from napari_cooc.core.types import Frame, FrameFlow, Instances, ProbabilityMaps
from napari_cooc.io.normalization import Normalization
from napari_cooc.masks.components import ComponentRefiner
from napari_cooc.tracking.fragment_linker import FragmentLinker
from napari_cooc.tracking.fragments import FragmentRefiner


def make_instances(time, *, has_occluder=False, has_backward_flow=True, is_visible=True):
    """Return the fragments of a rectangle that moves right by 2 pixels in each frame."""
    mask = np.zeros((100, 300), np.uint8)
    mask[20:80, 20 + 2 * time : 120 + 2 * time] = is_visible
    if has_occluder:
        mask[:, 130:145] = 0
    steps = np.full((100, 300, 2), (2, 0), np.float16)
    flow = FrameFlow(-steps, steps, has_backward_flow, True, np.zeros(mask.shape, np.float16), 0.0)
    frame = Frame(time, (1, 1), lambda: np.dstack([mask * 200] * 3), Normalization((0, 1, 2), is_rgb=True), flow)
    maps = ProbabilityMaps(mask[None], embeddings=np.ones((10, 30, 4), np.float32))
    instances = ComponentRefiner().refine_masks(frame, maps, Instances.from_class_mask(mask, frame.spacing))
    return FragmentRefiner().refine_masks(frame, maps, instances)


def list_track_ids(frames):
    starts = np.cumsum([len(frame.fragments.areas) for frame in frames[:-1]])
    return [np.unique(ids).tolist() for ids in np.split(FragmentLinker().link_instances(frames).track_ids, starts)]


def test_object_that_an_occluder_splits_stays_one_track():
    frames = [make_instances(time, has_occluder=True) for time in range(60)]
    assert len(frames[30].regions) == 2
    track_ids = list_track_ids(frames)
    assert track_ids[0] != [0] and track_ids == [track_ids[0][:1]] * 60


def test_no_track_continues_across_a_cut():
    assert list_track_ids([make_instances(time) for time in range(8)]) == [[1]] * 8
    frames = [make_instances(time, has_backward_flow=time != 4) for time in range(8)]
    assert list_track_ids(frames) == [[1]] * 4 + [[2]] * 4


def test_frame_without_instances_does_not_end_a_track():
    assert list_track_ids([make_instances(time, is_visible=time != 2) for time in range(5)]) == [[1], [1], [], [1], [1]]
