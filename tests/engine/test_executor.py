import gc
import os
import threading
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import napari_cooc as cooc
from napari_cooc.engine.executor import Executor
from napari_cooc.engine.store import Stage, Store
from napari_cooc.engine.views import Neighbors, Values, Windows
from napari_cooc.pipeline.frames import FrameSource

FRAMES = np.arange(150, dtype=np.uint8)[:, None, None, None] * np.ones((5, 6, 3), np.uint8)


def read_first_pixel(frame, offset=0) -> int:
    return frame.pixels[0, 0, 0] + offset


def open_frames(array):
    return FrameSource(cooc.read(array))


def test_records_are_reused_only_for_the_same_input_and_arguments(tmp_path):
    def run_stage(array, offset):
        events = []
        executor = Executor(Store(tmp_path), progress=lambda *event: events.append(event))
        frames = FrameSource(cooc.read(array).with_content_key(lambda *_: None))
        return list(executor.map_frames("pixel", partial(read_first_pixel, offset=offset), frames)), events

    assert run_stage(FRAMES[:2], 0) == ([0, 1], [("pixel", 0, 2), ("pixel", 1, 2), ("pixel", 2, 2)])
    assert run_stage(FRAMES[:2], 0) == ([0, 1], [("pixel", 2, 2)])
    assert run_stage(FRAMES[:2], 5)[0] == [5, 6]
    assert run_stage(FRAMES[2:4], 0)[0] == [2, 3]


def test_cancelled_run_keeps_its_records_and_resumes(tmp_path):
    cancel, frames = threading.Event(), open_frames(FRAMES)
    executor = Executor(Store(tmp_path), 1, progress=lambda _, done, __: done == 10 and cancel.set(), cancel=cancel)
    with pytest.raises(cooc.Cancelled):
        executor.map_frames("pixel", read_first_pixel, frames)
    assert sorted(int(path.stem) for path in tmp_path.glob("*/*.npz")) == list(range(11))  # in order, as video needs
    assert list(Executor(Store(tmp_path)).map_frames("pixel", read_first_pixel, frames)) == list(range(150))


def test_dask_chunk_is_computed_once_for_all_its_frames():
    calls = []
    array = da.from_array(FRAMES[:20], (10, -1, -1, -1)).map_blocks(lambda b: calls.append(1) or b, meta=FRAMES[:0])
    assert list(Executor().map_frames("pixel", read_first_pixel, open_frames(array))) == list(range(20))
    assert len(calls) == 2


def test_index_outside_the_subset_reads_the_nearest_record():
    stage = Executor().map_frames("pixel", read_first_pixel, open_frames(FRAMES[:6]), subset=[4, 1])
    assert list(stage) == [1, 4]
    assert [stage[index] for index in range(6)] == [1, 1, 1, 4, 4, 4]


def test_temporary_store_is_deleted_with_its_last_stage():
    stage = Executor().map_frames("pixel", read_first_pixel, open_frames(FRAMES[:2]))
    directory = stage.store.path
    assert directory.exists()
    del stage
    gc.collect()
    assert not directory.exists()


@pytest.mark.parametrize(("length", "expected"), [(1, [1]), (4, [4]), (5, [4, 2]), (7, [4, 4]), (8, [4, 4, 2])])
def test_windows_cover_every_pair_of_adjacent_frames(length, expected):
    stage = Stage(Store(), "stage", int, length)
    for index in range(length):
        stage.write_record(index, index)
    windows = Windows(stage, size=4, overlap=1)
    assert [len(windows[index]) for index in range(len(windows))] == expected


def test_neighbors_end_at_sequence_boundaries():
    def get_value(value) -> int:
        return value

    neighbors = Neighbors(Executor().map_frames("value", get_value, Values(range(4))), sequence_length=2)
    assert [neighbors[index] for index in range(4)] == [(None, 1), (0, None), (None, 3), (2, None)]


def test_cluster_gives_the_local_result(horse_directory, paper_cosegmentation, clip, paper_discovery):
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, set_as_default=False) as client:
        address = client.scheduler.address
        remote = cooc.cosegment(horse_directory, preset="paper", scheduler=address)
        applied = paper_discovery.model.apply(da.from_array(clip[:3], chunks=(2, -1, -1, -1)), scheduler=address)
    assert all(map(np.array_equal, remote.masks, paper_cosegmentation.masks, strict=True))
    np.testing.assert_array_equal(applied.masks, paper_discovery.masks[:3])


def test_trimming_deletes_only_the_oldest_unused_stages(tmp_path):
    (tmp_path / "my-notes").mkdir()
    old, live, recent = (
        Executor(Store(tmp_path)).map_frames("pixel", partial(read_first_pixel, offset=offset), open_frames(FRAMES[:2]))
        for offset in range(3)
    )
    kept_keys, stage_bytes = [live.key, recent.key], 2 * old.get_path(0).stat().st_size
    os.utime(old.get_path(0).parent, (0, 0))
    del old, recent
    gc.collect()
    Store(tmp_path).trim_unused_stages(stage_bytes)
    assert {path.name for path in tmp_path.iterdir()} == {"my-notes", *kept_keys}
