import numpy as np

from napari_cooc.tracking.identity import concatenate_track_ids, find_track_edges, rank_tracks


def test_concatenated_groups_share_no_track_and_do_not_overflow():
    groups = [[np.uint16([1, 65535]), np.uint16([])], [np.uint16([0, 1, 2])]]
    assert [ids.tolist() for ids in concatenate_track_ids(groups)] == [[1, 65535], [], [0, 65536, 65537]]


def test_tracks_are_ranked_by_class_and_area_with_minor_tracks_last():
    track_ids, areas, class_ids = np.array([[3, 3, 5, 7, 8, 0], [30, 30, 100, 10, 500, 999], [1, 1, 1, 1, 2, 1]])
    assert rank_tracks(track_ids, areas, class_ids).tolist() == [2, 2, 1, 4, 3, 0]


def test_edges_join_the_first_row_of_an_id_at_consecutive_times_and_parents_to_children():
    ids, times = np.array([[1, 1, 2, 1, 2, 3], [0, 0, 0, 1, 2, 2]])
    assert find_track_edges(ids, times, np.array([[1, 3], [1, 9]])).tolist() == [[0, 3], [2, 4], [3, 5]]
