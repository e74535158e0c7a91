import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import napari_cooc as cooc
from napari_cooc.word_cooccurrence.cluster_consensus import group_cluster_runs


def grow_reference_cluster(affinity, alpha, beta, rng):
    """The paper's nine lines."""
    cluster, previous_cluster = {int(rng.integers(len(affinity)))}, None
    while cluster != previous_cluster:
        previous_cluster = set(cluster)
        for candidate in rng.permutation([f for f in range(len(affinity)) if f not in cluster]):
            if len({f for f in cluster if affinity[candidate, f] > alpha}) >= beta * len(cluster):
                cluster.add(int(candidate))
    return cluster


@given(st.integers(1, 14), st.sampled_from([0.2, 0.5]), st.sampled_from([0, 0.5, 0.78, 1]), st.integers(0, 99))
def test_runs_match_the_reference_implementation(size, alpha, beta, seed):
    affinity, rng = np.random.default_rng(seed).random((size, size)), np.random.default_rng(seed)
    expected = [grow_reference_cluster(affinity, alpha, beta, rng) for _ in range(5)]
    assert cooc.find_clusters(affinity, alpha, beta, 5, seed) == expected


def test_clusters_overlap():
    affinity = np.zeros((7, 7))
    affinity[:4, :4] = affinity[3:, 3:] = 0.9
    assert set(map(frozenset, cooc.find_clusters(affinity))) == {frozenset({0, 1, 2, 3}), frozenset({3, 4, 5, 6})}


def test_similar_runs_form_one_object_and_objects_are_ranked_by_frequency():
    runs = [{0, 1, 2, 3}] * 20 + [{0, 1, 2, 9}] * 10 + [{3, 4, 5, 6}] * 50 + [{7}] * 19 + [{7, 8, 9}]
    objects = group_cluster_runs(runs, max_object_count=8)
    assert [(o.id, o.words, o.score) for o in objects] == [(1, (3, 4, 5, 6), 0.5), (2, (0, 1, 2, 3), 0.3)]
    assert group_cluster_runs(runs, max_object_count=1) == objects[:1]
