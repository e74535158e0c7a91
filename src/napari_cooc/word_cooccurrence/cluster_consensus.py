"""From many runs of FindClusters to a few objects: the step that the paper's authors did by hand."""

from collections import Counter

from napari_cooc.core.objects import Object


def group_cluster_runs(
    runs: list[set[int]],
    max_object_count: int,
    *,
    min_word_count: int = 3,
    min_run_fraction: float = 0.02,
    min_overlap: float = 0.5,
) -> tuple[Object, ...]:
    """Group the `runs` that share most of their words, and rank the groups by their number of runs.

    Large, frequent clusters lead the groups. A run joins the leader that holds the most of it, if that is over
    `min_overlap`. An object's words are those in at least half of its group's runs.
    """
    groups: dict[frozenset[int], list[frozenset[int]]] = {}
    run_counts = Counter(frozenset(run) for run in runs if len(run) >= min_word_count)
    for run in sorted(run_counts, key=lambda run: (-len(run) * run_counts[run], sorted(run))):
        nearest_leader = max(groups, key=lambda leader: len(leader & run), default=run)
        leader = nearest_leader if len(nearest_leader & run) > min_overlap * len(run) else run
        groups.setdefault(leader, []).extend([run] * run_counts[run])
    frequent_groups = [group for group in groups.values() if len(group) >= min_run_fraction * run_counts.total()]
    ranked_groups = sorted(frequent_groups, key=len, reverse=True)[:max_object_count]
    return tuple(
        Object(rank, _find_majority_words(group), len(group) / len(runs)) for rank, group in enumerate(ranked_groups, 1)
    )


def _find_majority_words(group: list[frozenset[int]]) -> tuple[int, ...]:
    votes = Counter(word for run in group for word in run)
    return tuple(sorted(word for word, count in votes.items() if 2 * count >= len(group)))
