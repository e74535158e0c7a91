import numpy as np

from napari_cooc.core.types import Tokens
from napari_cooc.models.word_coverage import WordCoverageExtractor, compute_word_coverage

WORD_SETS = [(0, 1, 2, 3), (3, 4)]


def test_coverage_is_the_fraction_of_class_words_within_the_radius():
    rng = np.random.default_rng(0)
    tokens = Tokens(rng.uniform(0, 20, (25, 2)), rng.integers(0, 6, 25), np.array([20, 24]))
    for plane, words in zip(compute_word_coverage(tokens, WORD_SETS, 5.0, stride=1), WORD_SETS, strict=True):
        for coordinates in np.ndindex(20, 24):
            nearby_words = set(tokens.word_indices[np.linalg.norm(tokens.points - coordinates, axis=1) <= 5])
            assert plane[coordinates] == len(nearby_words & set(words)) / len(words)


def test_region_is_assigned_to_the_class_of_its_tokens():
    regions = np.array([[0, 0, 1, 1, 2, 2]], np.int32)
    tokens = Tokens(np.array([[0, 0], [0, 2], [0, 4]]), np.array([0, 4, 5]), np.array([1, 6]))
    maps = np.stack([np.full((1, 6), 0.5, np.float32), np.ones((1, 6), np.float32)])
    class_mask = WordCoverageExtractor(WORD_SETS, 0.3).classify_regions(regions, maps, tokens)
    assert class_mask.tolist() == [[1, 1, 2, 2, 0, 0]]
