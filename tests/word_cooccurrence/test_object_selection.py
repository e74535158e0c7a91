import numpy as np
import pytest

from napari_cooc.config.schema import ClusterSettings
from napari_cooc.core.objects import Object
from napari_cooc.core.types import Tokens
from napari_cooc.word_cooccurrence.object_selection import select_objects
from napari_cooc.word_cooccurrence.patch_contexts import PatchContexts

# Word 0 is the background. The large square has word 1, and the halves of the small square have words 2 and 3.
LARGE_WORDS, SMALL_WORDS = (1,), (2, 3)


def select_from_scene(
    *,
    speeds=(0, 0, 0),
    saliencies=(1, 4, 2),
    edge_strengths=(30, 30, 30),
    large_window=np.s_[2:8, 2:8],
    is_small_segmented=True,
    known_objects=(),
    **settings,
):
    """Select from 3 equal frames of 20×20 patches. Triples hold the background's, large and small square's values."""
    words = np.zeros((20, 20), int)
    words[large_window], words[12:16, 12:14], words[12:16, 14:16] = 1, 2, 3
    regions = words.clip(max=2)
    labels = np.array([regions if is_small_segmented else regions % 2] * 2)
    planes = (np.float32(values)[regions] for values in (speeds, saliencies, edge_strengths))
    tokens = Tokens(np.argwhere(words >= 0), words.ravel(), np.array(words.shape))
    contexts = PatchContexts(labels, labels, np.ones(2), *planes)
    affinity = np.array([[1, 0.2, 0.1, 0.1], [0.2, 1, 0, 0], [0.1, 0, 1, 0.9], [0.1, 0, 0.9, 1]])
    return select_objects(affinity, [tokens] * 3, [contexts] * 3, ClusterSettings(**settings), known_objects)


def select_word_sets(**arguments):
    return [item.words for item in select_from_scene(**arguments)]


def test_static_objects_are_ranked_by_saliency():
    assert select_word_sets() == [LARGE_WORDS, SMALL_WORDS]
    assert select_word_sets(saliencies=(1, 2, 4)) == [SMALL_WORDS, LARGE_WORDS]


def test_moving_object_precedes_a_more_salient_static_object():
    moving, static = select_from_scene(speeds=(0, 0, 1))
    assert (moving.id, moving.words, static.id, static.words) == (1, SMALL_WORDS, 2, LARGE_WORDS)
    # A score is the mean of the coherence, which is 1, and the motion correlation, which is 1 or 0.
    assert (moving.score, static.score) == pytest.approx((1, 0.5), abs=1e-4)


def test_static_object_beside_a_moving_one_must_be_salient():
    assert select_word_sets(saliencies=(1, 1, 2)) == [SMALL_WORDS, LARGE_WORDS]
    assert select_word_sets(saliencies=(1, 1, 2), speeds=(0, 0, 1)) == [SMALL_WORDS]


@pytest.mark.parametrize("exact", [False, True])
def test_region_along_the_border_is_rejected_even_if_it_moves(exact):
    assert select_word_sets(large_window=np.s_[:8], speeds=(0, 1, 0), saliencies=(1, 1, 4), exact=exact) == [
        SMALL_WORDS
    ]


@pytest.mark.parametrize("exact", [False, True])
def test_textureless_region_is_rejected(exact):
    assert select_word_sets(edge_strengths=(30, 2, 30), exact=exact) == [SMALL_WORDS]


def test_object_count_is_a_maximum():
    assert select_word_sets(objects=1) == [LARGE_WORDS]


def test_exact_count_includes_a_candidate_that_fits_no_region():
    assert select_word_sets(is_small_segmented=False, objects=2) == [LARGE_WORDS]
    assert select_word_sets(is_small_segmented=False, objects=2, exact=True) == [LARGE_WORDS, SMALL_WORDS]


def test_known_objects_come_first_and_are_not_selected_again():
    known_object = Object(1, SMALL_WORDS, 0.3, "cup")
    assert select_from_scene(known_objects=[known_object]) == (known_object, Object(2, LARGE_WORDS, 0.3))
