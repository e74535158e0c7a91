import numpy as np
import pytest

from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.patch_affinity import count_cooccurrences, merge_affinities, normalize_affinity
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts, compute_segmentation_weights
from napari_cooc.word_cooccurrence.types import accumulate_pair_sums


def compute_sums(frames, segmenter_weights, spans_time):
    """Each of `frames` is the words and the label planes of one row of static patches."""
    tokens, contexts = [], []
    for word_indices, planes in frames:
        labels, zeros = np.array(planes)[:, None], np.zeros((1, len(word_indices)))
        tokens.append(Tokens(np.argwhere(zeros == 0), np.array(word_indices), np.array(zeros.shape)))
        contexts.append(PatchContexts(labels, labels, np.ones(len(labels)), zeros, zeros, zeros, np.arange(zeros.size)))
    return accumulate_pair_sums([count_cooccurrences(tokens, contexts, 3, segmenter_weights, spans_time)], 3)


def test_affinity_matches_the_formula():
    frame = [0, 0, 0, 1, 1, 1, 2, 2], [[0, 0, 0, 0, 1, 1, 1, 1], [0] * 8]
    sums = compute_sums([frame], [1, 0], [False, False])
    np.testing.assert_allclose(sums, [[9 / 4, 3 / 4, 0], [3 / 4, 5 / 4, 1], [0, 1, 1]])
    assert normalize_affinity(sums)[1] == pytest.approx([3 / 45**0.5, 1, 2 / 5**0.5])


def test_regions_that_span_time_join_words_from_different_frames():
    frames = [([word, word, 2, 2], [[0, 0, 1, 1]]) for word in (0, 1)]
    assert normalize_affinity(compute_sums(frames, [1], [False]))[0].tolist() == pytest.approx([1, 0, 0])
    assert normalize_affinity(compute_sums(frames, [1], [True]))[0].tolist() == pytest.approx([1, 1, 0])


def test_merged_affinity_is_weighted_by_token_counts():
    affinity, counts = merge_affinities(np.ones((2, 2)), np.array([30, 30]), np.eye(3), np.array([10, 10, 5]))
    assert affinity[0] == pytest.approx([1, 0.75, 0]) and counts.tolist() == [40, 40, 5]


def test_segmentation_weight_increases_with_boundary_agreement():
    rows, columns = np.indices((12, 12))
    labels = np.array([columns // 6, columns // 3, rows // 5, 0 * rows])
    supported, finer, unsupported, uniform = compute_segmentation_weights(labels)
    assert supported > finer > unsupported > uniform == 0
