import re

import dask.array as da
import numpy as np
import pytest
import zarr

import napari_cooc as cooc


def make_zarr_array(frames, directory=None):
    return zarr.create_array(directory or {}, data=frames, chunks=(2, 160, 160))


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*.npz")}


@pytest.mark.parametrize("wrap_array", [lambda array: array, da.from_array], ids=["direct", "dask"])
@pytest.mark.parametrize("storage", ["numpy", "zarr in memory", "zarr on disk"])
def test_in_place_edit_invalidates_the_cache(storage, wrap_array, make_cells, compute_iou, tmp_path):
    array, cache = make_cells()[0], tmp_path / "cache"
    if storage != "numpy":
        array = make_zarr_array(array, tmp_path / "input.zarr" if storage == "zarr on disk" else None)
    source = wrap_array(array)
    if storage == "numpy" and source is not array:  # from_array copies a numpy array, so read it in the graph instead
        source = da.map_blocks(lambda: array.copy(), chunks=[(length,) for length in array.shape], meta=array[:0])

    original_masks = np.asarray(cooc.cosegment(source, cache=cache).masks)
    modification_times = read_modification_times(cache)
    np.testing.assert_array_equal(cooc.cosegment(source, cache=cache).masks, original_masks)
    assert modification_times and read_modification_times(cache) == modification_times

    array[3] = array[3][::-1].copy()  # keeps the intensity range, which is part of the key too
    edited_masks = np.asarray(cooc.cosegment(source, cache=cache).masks)
    assert compute_iou(edited_masks[3], original_masks[3][::-1]) > 0.99
    np.testing.assert_array_equal(edited_masks[:3], original_masks[:3])


def test_in_place_edit_under_an_open_stack_invalidates_the_cache(make_cells, tmp_path):
    frames = make_cells()[0]
    stack = cooc.read(frames)
    assert cooc.cosegment(stack, cache=tmp_path).mask(3).any()
    frames[3] = 300
    assert not cooc.cosegment(stack, cache=tmp_path).mask(3).any()


@pytest.mark.parametrize("stage_name", ["scene", "masks", "tracks"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_file_is_named_and_the_next_run_succeeds(stage_name, kept_fraction, make_cells, tmp_path):
    frames = make_cells()[0]
    expected = np.asarray(cooc.discover(frames, cache=tmp_path).masks)
    (path,) = tmp_path.glob(f"{stage_name}-*/000000.npz")
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(cooc.CoocError, match=f"{re.escape(str(path))} is missing or damaged.*run again"):
        cooc.discover(frames, cache=tmp_path)
    np.testing.assert_array_equal(cooc.discover(frames, cache=tmp_path).masks, expected)
