import numpy as np
import pytest

from napari_cooc.tracking.lineage_linker import LineageLinker


@pytest.fixture
def link_points(make_point_instances):
    def link_frames(points_by_frame, spacing=(1, 1), side=200, **settings):
        """Return the track ids of each frame, and the links."""
        frames = [make_point_instances(points, side=side, spacing=spacing) for points in points_by_frame]
        links = LineageLinker(corrects_masks=False, **settings).link_instances(frames)
        starts = np.cumsum([len(points) for points in points_by_frame[:-1]])
        return [ids.tolist() for ids in np.split(links.track_ids, starts)], links

    return link_frames


def simulate_walks(frame_count, dimension_count=2):
    """Return the (frame, cell, axis) positions of cells that start near a grid in a field of 400 pixels."""
    rng, axis = np.random.default_rng(0), np.arange(100, 301, 40 if dimension_count == 2 else 100)
    grid = np.stack(np.meshgrid(*[axis] * dimension_count), axis=-1).reshape(-1, dimension_count)
    return grid + rng.uniform(-10, 10, grid.shape) + rng.normal(0, 0.7, (frame_count, *grid.shape)).cumsum(axis=0)


def test_tracks_continue_through_a_crossing_and_a_missed_detection(link_points):
    points = [[[50, 50 + 3 * time], [51, 70 - 3 * time]][: 1 + (time != 2)] for time in range(8)]
    assert link_points(points)[0] == [[1, 2]] * 2 + [[1]] + [[1, 2]] * 5


@pytest.mark.parametrize(("missed_count", "last_id"), [(3, 2), (4, 3)])
def test_max_gap_limits_the_frames_in_which_an_object_is_missed(link_points, missed_count, last_id):
    both = [[150, 150], [50, 50]]
    assert link_points([both, both, *[both[:1]] * missed_count, both])[0][-1] == [1, last_id]


def test_blank_frames_do_not_count_as_a_gap(link_points):
    assert link_points([[[50, 50]], *[[]] * 6, [[50, 51]]])[0][-1] == [1]


def test_max_distance_limits_a_link(link_points):
    points = [[[50, 50]], [[50, 58]]]
    assert link_points(points, max_distance=9)[0] == [[1], [1]]
    assert link_points(points, max_distance=7)[0] == [[1], [2]]


def test_distances_are_in_physical_units(link_points):
    points = [[[50, 50]], [[52, 50], [50, 53]]]
    assert link_points(points, finds_divisions=False)[0] == [[1], [1, 2]]
    assert link_points(points, spacing=(2, 1), finds_divisions=False)[0] == [[1], [2, 1]]


@pytest.mark.parametrize("dimension_count", [2, 3])
def test_tracks_survive_a_jump_of_the_stage_beyond_their_neighbors(link_points, dimension_count):
    walks = simulate_walks(8, dimension_count) + 1.5 * np.arange(8)[:, None, None]
    walks[4:] += 57
    ids, links = link_points(walks, (1,) * dimension_count, side=400)
    assert ids == [ids[0]] * 8 and not len(links.divisions)


@pytest.mark.parametrize("dimension_count", [2, 3])
def test_division_ends_the_mother_and_starts_two_daughters(link_points, dimension_count):
    walks = simulate_walks(8, dimension_count)
    points = [
        frame if time < 4 else [*frame[:14], frame[14] - 3, *frame[15:], frame[14] + 3]
        for time, frame in enumerate(walks)
    ]
    ids, links = link_points(points, (1,) * dimension_count, side=400)
    assert sorted(links.divisions.tolist()) == sorted([ids[3][14], ids[4][row]] for row in (14, -1))
    assert ids[3][14] not in ids[4] and ids[4] == ids[7]
    assert not len(link_points(points, (1,) * dimension_count, side=400, finds_divisions=False)[1].divisions)


def test_object_that_appears_far_from_the_others_is_no_daughter(link_points):
    points = [frame if time < 4 else [*frame, (30, 30)] for time, frame in enumerate(simulate_walks(8))]
    assert not len(link_points(points, side=400)[1].divisions)


def test_ambiguous_link_has_a_low_score(link_points):
    others = [[30, 30], [170, 30], [30, 170]]
    points = [[[100, 98], [100, 102], *others], [[98, 100], [102, 100], *others]]
    scores = link_points(points)[1].scores[5:]
    assert scores[:2].max() < 0.6 and scores[2:].min() > 0.99
