import pickle
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_cooc as cooc
from napari_cooc.io.calibration import AxisCalibration, Calibration
from napari_cooc.io.tiff import TiffSeries

pytestmark = pytest.mark.filterwarnings("error:.*closed file", "ignore:.*separate component planes")

FRAMES = np.random.default_rng(0).integers(0, 4096, (12, 32, 48), np.uint16)
COLORS = np.array([[[200, 30, 40], [60, 160, 70]], [[50, 70, 190], [230, 230, 230]]], np.uint8)
COLOR_IMAGE = COLORS.repeat(16, axis=0).repeat(32, axis=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def read_pixels(source, **options):
    """Return the native (N, Y, X, C) pixels of `source`, without C if it has one channel."""
    stack = cooc.read(source, **options)
    pixels = np.stack([stack.read_pixels(index) for index in range(len(stack))])
    assert pixels.shape[1:] == (*stack.layout.sizes[0], stack.series.channel_count)
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels


def read_steps(source, **options):
    return {entry.axis: (entry.step, entry.unit) for entry in cooc.read(source, **options).layout.calibration.axes}


def write_series(path, arrays, *, ome=False, **options):
    with tifffile.TiffWriter(path, ome=ome) as writer:
        for array in arrays:
            writer.write(array, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"ome": True},
        {"metadata": None},
        {"compression": "lzw", "tile": (16, 16)},
        {"volumetric": True, "tile": (16, 16, 16), "metadata": None},
        {"bigtiff": True},
    ],
)
def test_stack_is_read_exactly_from_threads_and_after_pickling(path, options):
    tifffile.imwrite(path, FRAMES, **{"metadata": {"axes": "TYX"}} | options)
    series = pickle.loads(pickle.dumps(cooc.read(path).series))
    with ThreadPoolExecutor(4) as executor:
        frames = list(executor.map(series.read_pixels, range(12)))
    np.testing.assert_array_equal(frames, FRAMES[..., None], strict=True)
    assert series.list_files() == [path]


@pytest.mark.parametrize("name", ["a.lsm", "a.STK", "a.tf2", "a.svs", "a.qptiff", "a.dat", "a"])
def test_tiff_is_recognized_by_suffix_or_content(tmp_path, name):
    tifffile.imwrite(tmp_path / name, FRAMES)
    np.testing.assert_array_equal(read_pixels(tmp_path / name), FRAMES)


def test_relative_path_is_made_absolute(path, monkeypatch):
    tifffile.imwrite(path, FRAMES)
    (directory := path.parent / "other").mkdir()
    monkeypatch.chdir(directory)
    stack = cooc.read("../a.tif")
    monkeypatch.chdir(path.parent)
    assert stack.series.path == path
    np.testing.assert_array_equal(stack.read_pixels(3)[..., 0], FRAMES[3])


def test_hyperstack_keeps_its_axes(path):
    volume = FRAMES.reshape(2, 3, 2, 32, 48)
    tifffile.imwrite(path, volume, imagej=True, metadata={"axes": "TZCYX"})
    assert repr(cooc.read(path)) == "6 frames (2 T × 3 Z), 48×32, 2 channels"
    np.testing.assert_array_equal(read_pixels(path), np.moveaxis(FRAMES.reshape(6, 2, 32, 48), 1, -1))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("boundaries", [(0, 6, 12), (0, 5, 10, 12), (0, 3, 8, 12), (0, 4, 7, 11, 12), range(13)])
def test_appended_batches_are_concatenated(path, boundaries, compression):
    for start, stop in pairwise(boundaries):
        tifffile.imwrite(path, FRAMES[start:stop].squeeze(), append=True, compression=compression)
    assert cooc.read(path).layout.axes == "T"
    np.testing.assert_array_equal(read_pixels(path), FRAMES)


def test_appended_color_frames_and_batches_are_concatenated(path):
    frames = FRAMES.reshape(4, 32, 48, 3)
    write_series(path, [frames[0], frames[1:]], photometric="rgb")
    np.testing.assert_array_equal(read_pixels(path), frames)


def test_axes_can_name_the_appended_batches(path):
    write_series(path, np.split(FRAMES, 6))
    assert repr(cooc.read(path, axes="TCYX")) == "6 frames, 48×32, 2 channels"


def test_batches_tagged_as_planar_rgb_can_be_named_as_frames(path):
    write_series(path, np.split(FRAMES, 4), photometric="rgb", planarconfig="separate")
    assert repr(cooc.read(path)) == "4 frames, 48×32, RGB"
    assert cooc.read(path, axes="TYX").layout.axes == "T"
    np.testing.assert_array_equal(read_pixels(path, axes="TYX"), FRAMES)


def test_pages_with_different_compression_keep_their_order(path):
    for index, frame in enumerate(FRAMES[:5]):
        tifffile.imwrite(path, frame, append=True, metadata=None, compression="zlib" if index % 2 else None)
    np.testing.assert_array_equal(read_pixels(path), FRAMES[:5])


@pytest.mark.parametrize(("axes", "expected_axes"), [(None, "PZ"), ("TYX", "PT"), ("TZYX", "TZ")])
@pytest.mark.parametrize("ome", [False, True])
def test_series_of_one_shape_are_positions(path, ome, axes, expected_axes):
    write_series(path, np.split(FRAMES, 2), ome=ome, metadata={"axes": "ZYX"})
    layout = cooc.read(path, axes=axes).layout
    assert (layout.axes, layout.shape) == (expected_axes, (2, 6))
    np.testing.assert_array_equal(read_pixels(path, axes=axes), FRAMES)


def test_positions_keep_their_own_pixel_size(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for size in (2, 3):
            writer.write(FRAMES[:2], metadata={"axes": "TYX", "PhysicalSizeX": size, "PhysicalSizeY": size})
    assert [calibration["X"].step for calibration in cooc.read(path).layout.calibrations] == [2, 2, 3, 3]


@pytest.mark.parametrize("second_series", [FRAMES[:, :20], FRAMES[:, ::2, ::2], FRAMES.astype(np.uint8)])
@pytest.mark.parametrize("options", [{}, {"ome": True}, {"metadata": None}])
def test_incompatible_series_are_an_error(path, options, second_series):
    write_series(path, [FRAMES[:2], second_series[:2]], **options)
    with pytest.raises(cooc.CoocError, match="export each series"):
        cooc.read(path)


@pytest.mark.parametrize("ome", [False, True])
def test_pyramid_levels_and_auxiliary_images_are_ignored(path, ome):
    with tifffile.TiffWriter(path, ome=ome) as writer:
        writer.write(FRAMES, subifds=1, metadata={"axes": "TYX"})
        writer.write(FRAMES[:, ::2, ::2], subfiletype=1)
        writer.write(COLOR_IMAGE, metadata={"Name": "macro image"})
        writer.write(COLORS, subfiletype=1, photometric="rgb")
    np.testing.assert_array_equal(read_pixels(path), FRAMES)


def test_slide_is_read_with_its_pixel_size(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.svs") as writer:
        options = {"description": "Aperio Image Library v12\n64x32|MPP = 0.499", "metadata": None}
        writer.write(COLOR_IMAGE, tile=(16, 16), **options)
        writer.write(COLOR_IMAGE[::3, ::3], **options)  # the thumbnail
        writer.write(COLOR_IMAGE[:20], **options)  # the label
    np.testing.assert_array_equal(read_pixels(path), [COLOR_IMAGE])
    assert read_steps(path) == {"Y": (0.499, "micrometer"), "X": (0.499, "micrometer")}


@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"metadata": None}, {"compression": 8}],
)
def test_truncated_file_is_an_error_on_opening(path, options):
    tifffile.imwrite(path, FRAMES, **{"metadata": {"axes": "TYX"}} | options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(cooc.CoocError, match=r"a\.tif"):
        TiffSeries(path)


def test_pages_beyond_the_metadata_are_an_error(path):
    tifffile.imwrite(path, FRAMES, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(path, FRAMES[0], append="force", metadata=None)
    with pytest.raises(cooc.CoocError, match="13 pages"):
        cooc.read(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None}])
def test_last_axis_of_length_2_is_not_the_width(path, options):
    tifffile.imwrite(path, FRAMES.reshape(6, 32, 48, 2), **options)
    with pytest.raises(cooc.CoocError, match="--axes"):
        cooc.read(path)


@pytest.mark.parametrize("is_appended", [False, True])
def test_last_axis_of_length_2_can_be_named(path, is_appended):
    frames = FRAMES.reshape(6, 32, 48, 2)
    write_series(path, frames if is_appended else [frames])
    with pytest.raises(cooc.CoocError, match="--axes TYXC"):
        cooc.read(path)
    np.testing.assert_array_equal(read_pixels(path, axes="TYXC"), frames)


@pytest.mark.parametrize("planar_configuration", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "extra_samples", "samples", "expected"),
    [
        ("minisblack", ["unspecified"], [100, 51], [100, 51]),
        ("minisblack", ["unspecified"] * 3, [1, 2, 3, 4], [1, 2, 3, 4]),
        ("minisblack", ["unassalpha"], [100, 51], [224]),
        ("minisblack", ["assocalpha"], [20, 51], [224]),
        ("minisblack", ["unspecified", "unassalpha"], [100, 7, 51], [224, 7]),
        ("miniswhite", ["unassalpha"], [155, 51], [224]),
        ("miniswhite", ["assocalpha"], [31, 51], [224]),
        ("rgb", ["unspecified"], [100, 50, 0, 51], [100, 50, 0, 51]),
        ("rgb", ["unassalpha"], [100, 50, 0, 51], [224, 214, 204]),
        ("rgb", ["assocalpha", "unspecified"], [20, 10, 0, 51, 7], [224, 214, 204, 7]),
        ("separated", ["unassalpha"], [155, 205, 255, 0, 51], [224, 214, 204]),
    ],
)
def test_extra_samples(path, planar_configuration, photometric, extra_samples, samples, expected):
    pixels = np.full((2, 8, 9, len(samples)), samples, np.uint8)
    pixels = pixels if planar_configuration == "contig" else np.moveaxis(pixels, -1, 1)
    options = {"photometric": photometric, "planarconfig": planar_configuration, "extrasamples": extra_samples}
    tifffile.imwrite(path, pixels, **options)
    assert read_pixels(path)[1, 0, 0].ravel().tolist() == expected


def test_alpha_is_a_channel_if_its_axis_is_named_c(path):
    frames = FRAMES.reshape(3, 32, 48, 4)
    tifffile.imwrite(path, frames, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(read_pixels(path, axes="TYXC"), frames)


@pytest.mark.parametrize(("bit_depth", "dtype"), [(1, bool), (4, np.uint8), (16, np.uint16)])
def test_min_is_white_is_inverted(path, bit_depth, dtype):
    tifffile.imwrite(path, np.eye(8, dtype=dtype), photometric="miniswhite", bitspersample=bit_depth)
    assert read_pixels(path)[0, 0, :2].tolist() == [2**bit_depth - 2, 2**bit_depth - 1]


def test_imagej_lookup_table_is_not_applied(path):
    frames = FRAMES.astype(np.uint8)
    tifffile.imwrite(path, frames, imagej=True, colormap=np.zeros((3, 256), np.uint16), metadata={"axes": "TYX"})
    np.testing.assert_array_equal(read_pixels(path), frames)


@pytest.mark.parametrize(("mode", "compression"), [("YCbCr", None), ("YCbCr", "jpeg"), ("LAB", None), ("CMYK", None)])
def test_color_space_is_converted_to_rgb(path, mode, compression):
    Image.fromarray(COLOR_IMAGE).convert(mode).save(path, compression=compression)
    np.testing.assert_allclose(read_pixels(path)[0, 8::16, 16::32], COLORS, atol=3)


def test_subsampled_jpeg_is_converted_once(path):
    tifffile.imwrite(path, COLOR_IMAGE, compression="jpeg", subsampling=(2, 2))
    np.testing.assert_allclose(read_pixels(path)[0, 8::16, 16::32], COLORS, atol=3)


@pytest.mark.parametrize(("photometric", "chroma_offset"), [("cielab", 0), ("icclab", 128)])
def test_16_bit_lab_is_converted_to_rgb(path, photometric, chroma_offset):
    red_lab = np.array([54.29 * 655.35, (80.81 + chroma_offset) * 256, (69.89 + chroma_offset) * 256])
    tifffile.imwrite(path, np.full((8, 9, 3), red_lab, np.uint16), photometric=photometric)
    np.testing.assert_allclose(read_pixels(path)[0, 0, 0], [65535, 0, 0], atol=200)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_uncompressed_subsampled_ycbcr_is_converted_to_rgb(path, orientation):
    ycbcr = np.asarray(Image.fromarray(COLOR_IMAGE).convert("YCbCr"))
    options = {"byteorder": "<", "extratags": [("Orientation", "H", 1, orientation)]}
    tifffile.imwrite(expected_path := path.with_name("expected.tif"), COLOR_IMAGE, **options)
    tifffile.imwrite(path, ycbcr, photometric="ycbcr", **options)
    data_units = ycbcr[::2, ::2, [0, 0, 0, 0, 1, 2]].tobytes()
    with tifffile.TiffFile(path, mode="r+") as file:
        page = file.pages.first
        page.tags["YCbCrSubSampling"].overwrite(struct.pack("<2H", 2, 2))
        page.tags["StripByteCounts"].overwrite(len(data_units))
        file.filehandle.seek(page.dataoffsets[0])
        file.filehandle.write(data_units)
    np.testing.assert_allclose(read_pixels(path), read_pixels(expected_path), atol=3)


def test_imagej_calibration(path):
    metadata = {"axes": "TZYX", "finterval": 2, "tunit": "min", "spacing": 3, "xorigin": 10, "zorigin": -2}
    metadata |= {"unit": r"\u00B5m", "yunit": "nm", "zunit": "mm"}
    tifffile.imwrite(path, FRAMES.reshape(2, 6, 32, 48), imagej=True, resolution=(4, 1 / 500), metadata=metadata)
    assert cooc.read(path).layout.calibration.axes == (
        AxisCalibration("T", 2, "minute"),
        AxisCalibration("Z", 3000, "micrometer", origin=6000),
        AxisCalibration("Y", 0.5, "micrometer"),
        AxisCalibration("X", 0.25, "micrometer", origin=-2.5),
    )


def test_ome_calibration(path):
    metadata = {"axes": "TZYX", "TimeIncrement": 40, "TimeIncrementUnit": "ms", "PhysicalSizeZ": 2}
    metadata |= {"PhysicalSizeY": 50, "PhysicalSizeYUnit": "Å", "PhysicalSizeX": 4, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(path, FRAMES.reshape(2, 6, 32, 48), ome=True, metadata=metadata)
    expected_lengths = {"Z": (2000, "nanometer"), "Y": (5, "nanometer"), "X": (4, "nanometer")}
    assert read_steps(path) == {"T": (40, "millisecond")} | expected_lengths


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0, 0), "metadata": {"axes": "TYX", "unit": "um"}},
        {"imagej": True, "metadata": {"axes": "TYX", "finterval": "unknown"}},
        {"resolution": (300, 300), "resolutionunit": "inch"},
    ],
)
def test_invalid_or_print_resolution_is_ignored(path, options):
    tifffile.imwrite(path, FRAMES, **options)
    assert cooc.read(path).layout.calibration == Calibration()


@pytest.mark.parametrize(
    ("metadata", "axes", "expected_steps"),
    [
        ({"axes": "ZYX", "spacing": 3}, "TYX", {}),
        ({"axes": "ZYX", "spacing": 3, "finterval": 2}, "TYX", {"T": (2, "second")}),
        ({"axes": "TYX", "finterval": 2}, "ZYX", {}),
    ],
)
def test_renaming_does_not_exchange_depth_and_time_steps(path, metadata, axes, expected_steps):
    tifffile.imwrite(path, FRAMES, imagej=True, resolution=(1, 1), metadata=metadata | {"unit": "um"})
    assert read_steps(path, axes=axes) == expected_steps | dict.fromkeys("YX", (1, "micrometer"))


def test_pixel_size_is_rotated_with_the_image(path):
    options = {"resolution": (4, 2), "metadata": {"unit": "um"}, "extratags": [("Orientation", "H", 1, 6)]}
    tifffile.imwrite(path, FRAMES[0], imagej=True, **options)
    assert read_steps(path) == {"Y": (0.25, "micrometer"), "X": (0.5, "micrometer")}


def test_directory_keeps_each_calibration_without_zarr(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    for index in (1, 2):
        options = {"resolution": (index, index), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"{index}.tif", FRAMES[index], imagej=True, **options)
    assert [calibration["X"].step for calibration in cooc.read(tmp_path).layout.calibrations] == [1, 0.5]
    np.testing.assert_array_equal(read_pixels(tmp_path), FRAMES[1:3])


def format_ome_xml(uuid, content):
    return f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{uuid}">{content}</OME>'


def write_multi_file_ome_tiff(directory, metadata_name=None, time_count=3, first_index=0):
    """Write 2 channels with a file for each plane. All hold the metadata, unless `metadata_name` is its file."""
    names = [f"{index:02d}.ome.tif" for index in range(first_index, first_index + 2 * time_count)]
    tiff_data = "".join(
        f'<TiffData FirstT="{index // 2}" FirstC="{index % 2}" IFD="0"><UUID FileName="{name}">urn:uuid:{name}</UUID>'
        "</TiffData>"
        for index, name in enumerate(names)
    )
    image = (
        '<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="48" SizeY="32" SizeZ="1" SizeC="2" '
        f'SizeT="{time_count}" PhysicalSizeX="2" PhysicalSizeY="2">{tiff_data}</Pixels></Image>'
    )
    for name, frame in zip(names, FRAMES[first_index:], strict=False):
        content = image if metadata_name in (None, name) else f'<BinaryOnly MetadataFile="{metadata_name}"/>'
        description = format_ome_xml(name, content)
        tifffile.imwrite(directory / name, frame, description=description, metadata=None, compression="zlib")
    if metadata_name not in (None, *names):
        (directory / metadata_name).write_text(format_ome_xml("companion", image), encoding="utf-8")


TWO_CHANNEL_FRAMES = np.moveaxis(FRAMES[:6].reshape(3, 2, 32, 48), 1, -1)
METADATA_NAMES = [None, "02.ome.tif", "a.companion.ome"]


@pytest.mark.parametrize("source", ["00.ome.tif", "03.ome.tif", "", "*.tif"])
@pytest.mark.parametrize("metadata_name", METADATA_NAMES)
def test_multi_file_ome_tiff_is_one_dataset(tmp_path, metadata_name, source):
    write_multi_file_ome_tiff(tmp_path, metadata_name)
    np.testing.assert_array_equal(read_pixels(tmp_path / source), TWO_CHANNEL_FRAMES)
    stack = cooc.read(tmp_path / source)
    assert stack.series.list_files() == sorted(tmp_path.iterdir())
    assert stack.layout.calibration["X"] == AxisCalibration("X", 2, "micrometer")


def test_companion_file_opens_its_dataset(tmp_path):
    write_multi_file_ome_tiff(tmp_path, "a.companion.ome")
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.companion.ome"), TWO_CHANNEL_FRAMES)


@pytest.mark.parametrize("source", ["00.ome.tif", ""])
@pytest.mark.parametrize("remaining_byte_count", [None, 0, 100])
@pytest.mark.parametrize("metadata_name", METADATA_NAMES)
def test_error_names_missing_or_corrupt_file_of_dataset(tmp_path, metadata_name, remaining_byte_count, source):
    write_multi_file_ome_tiff(tmp_path, metadata_name)
    path = tmp_path / "04.ome.tif"
    if remaining_byte_count is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:remaining_byte_count])
    with pytest.raises(cooc.CoocError, match=r"04\.ome\.tif"):
        cooc.read(tmp_path / source)


def test_missing_companion_is_an_error_unless_axes_are_given(tmp_path):
    write_multi_file_ome_tiff(tmp_path, "a.companion.ome")
    (tmp_path / "a.companion.ome").unlink()
    with pytest.raises(cooc.CoocError, match=r"a\.companion\.ome"):
        cooc.read(tmp_path / "01.ome.tif")
    np.testing.assert_array_equal(read_pixels(tmp_path / "01.ome.tif", axes="YX"), FRAMES[1:2])


def test_dataset_is_not_split_or_mixed_with_other_images(tmp_path):
    write_multi_file_ome_tiff(tmp_path)
    Image.fromarray(COLOR_IMAGE).save(tmp_path / "preview.png")
    for source in (tmp_path, tmp_path / "0[024].ome.tif"):
        with pytest.raises(cooc.CoocError, match="on its own"):
            cooc.read(source)


def test_directory_of_single_frame_datasets(tmp_path):
    for first_index in (0, 2, 4):
        write_multi_file_ome_tiff(tmp_path, time_count=1, first_index=first_index)
    np.testing.assert_array_equal(read_pixels(tmp_path), TWO_CHANNEL_FRAMES)
    assert cooc.read(tmp_path).series.list_files() == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("uuid_attribute", ["", 'UUID="urn:uuid:1"'])
def test_renamed_ome_tiff_keeps_its_axes(path, uuid_attribute):
    description = (
        f'<OME {uuid_attribute}><Image><Pixels DimensionOrder="XYCZT" SizeX="48" SizeY="32" SizeZ="1" SizeC="2" '
        'SizeT="3"><TiffData><UUID FileName="old.ome.tif">urn:uuid:1</UUID></TiffData></Pixels></Image></OME>'
    )
    tifffile.imwrite(path, FRAMES[:6], description=description, metadata=None)
    np.testing.assert_array_equal(read_pixels(path), TWO_CHANNEL_FRAMES)
