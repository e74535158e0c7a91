import numpy as np

from napari_cooc.config.schema import AffinitySettings
from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.sift_affinity import count_shared_segments
from napari_cooc.word_cooccurrence.types import Contexts, accumulate_pair_sums


def compute_affinity(**settings):
    """Words 0, 0, 1 and 2 in a row. Of 20 frames, the last 5 lack word 2, and their first segmentation is coarser."""
    points, word_indices, grid_size = np.float32([[0, 0], [0, 1], [0, 2], [0, 3]]), np.array([0, 0, 1, 2]), np.r_[1, 4]
    sums = []
    for frame_count, token_count, fine_labels in ((15, 4, [0, 0, 1, 1]), (5, 3, [0, 0, 0, 1])):
        tokens = [Tokens(points[:token_count], word_indices[:token_count], grid_size)] * frame_count
        contexts = [Contexts(np.uint8([[fine_labels], [[0, 0, 0, 0]]]))] * frame_count
        sums.append(count_shared_segments(tokens, contexts, 3, AffinitySettings(**settings)))
    return accumulate_pair_sums(sums, 3) / 20


def test_affinity_is_the_mean_over_frames_and_segmentations():
    assert compute_affinity().tolist() == [[1, 25 / 40, 15 / 40], [25 / 40, 1, 30 / 40], [15 / 40, 30 / 40, 30 / 40]]


def test_segmenters_can_be_weighted():
    assert compute_affinity(weights=(3, 1))[0, 1] == 0.75 * 5 / 20 + 0.25 * 1


def test_proximity_is_the_fraction_of_frames_with_nearby_tokens():
    assert compute_affinity(context="proximity", distance=1).tolist() == [[1, 1, 0], [1, 1, 0.75], [0, 0.75, 0.75]]
