import cv2
import numpy as np
from skimage import data

from napari_cooc.config.schema import TokenSettings
from napari_cooc.core.types import Tokens
from napari_cooc.features.keypoints import SiftFeatures
from napari_cooc.word_cooccurrence.keypoint_tracking import align_templates, extract_templates, find_track_visits
from napari_cooc.word_cooccurrence.sift_vocabulary import bind_words, filter_visual_words

TEXTURE = cv2.GaussianBlur(data.gravel()[:120, :120], (0, 0), 1.5)


def test_tracker_recovers_an_affine_warp():
    expected = np.array([[1.06, 0.08], [-0.05, 0.96]])  # on (row, column), about (60, 60)
    xy_matrix = expected[::-1, ::-1]
    warped = cv2.warpAffine(TEXTURE, np.c_[xy_matrix, (np.eye(2) - xy_matrix) @ [60, 60] + [0.5, -0.7]], (120, 120))
    warps = np.array([[[1.0, 0, 60], [0, 1, 60]]])
    templates = extract_templates(TEXTURE, warps)
    correlations = [align_templates(warped, templates, warps)[0] for _ in range(3)]
    assert correlations[-1] > 0.99
    np.testing.assert_allclose(warps[0, :, :2], expected, atol=0.03)
    np.testing.assert_allclose(warps[0, :, 2], [59.3, 60.5], atol=0.1)


def test_only_a_keypoint_on_a_track_counts_as_a_visit():
    frames, tokens = [], []
    for shift, coordinates, word_indices in ((0, [[50, 40]], [3]), (4, [], []), (8, [[50, 40], [50, 48]], [5, 7])):
        points, descriptors = np.float32(coordinates).reshape(-1, 2), np.ones((len(coordinates), 128), np.uint8)
        frames.append(SiftFeatures(np.roll(TEXTURE, shift, axis=1), points, descriptors, points[:0], np.empty((0, 3))))
        tokens.append(Tokens(points, np.array(word_indices, np.int32), np.array(TEXTURE.shape)))
    assert find_track_visits(frames, tokens).tolist() == [[3, 7]]


def test_binding_is_transitive_but_ignores_rare_visits():
    visits = np.array([[0, 1]] * 5 + [[2, 1]] * 5 + [[2, 3]] * 2 + [[4, 4]] * 100 + [[4, 0]] * 4)
    assert bind_words([visits], 5).tolist() == [0, 0, 0, 1, 2]


def test_filter_keeps_words_that_persist_and_seldom_repeat():
    counts_by_word = [[1] * 20 + [0] * 20, [1] * 19 + [0] * 21, [2] * 2 + [1] * 38, [2] * 3 + [1] * 37]
    words_by_frame = [np.repeat(np.arange(4), counts) for counts in np.transpose(counts_by_word)]
    assert filter_visual_words(words_by_frame, 4, TokenSettings()).tolist() == [True, False, True, False]
