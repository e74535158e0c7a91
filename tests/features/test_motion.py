import numpy as np
import pytest
from skimage import data

from napari_cooc.features.motion import compute_residual_flow, estimate_flow, segment_affine_layers


def test_residual_flow_excludes_camera_motion_and_layers_separate_two_motions():
    frames = [data.gravel()[:120, frame_index : frame_index + 200].copy() for frame_index in (0, 1)]
    for frame_index, frame in enumerate(frames):
        frame[30:80, 40 + 2 * frame_index : 90 + 2 * frame_index] = data.grass()[:50, :50]
        frame[30 + 3 * frame_index : 80 + 3 * frame_index, 95:140] = data.grass()[100:150, :45]
    flow = estimate_flow(*frames)
    speed = compute_residual_flow(*frames, flow)
    assert np.median(speed[35:75, 45:85]) == pytest.approx(3, abs=0.3)
    assert np.median(speed[90:]) < 0.1
    labels = segment_affine_layers(flow, speed, speed > 1, layer_count=2)
    assert labels[100, 20] == 0  # background
    assert {labels[55, 60], labels[55, 120]} == {1, 2}


def test_flow_between_unrelated_images_is_none():
    assert estimate_flow(data.gravel()[:100, :100].copy(), data.grass()[:100, :100].copy()) is None
