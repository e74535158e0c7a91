from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from skimage import data

import napari_cooc as cooc

PHOTO = data.astronaut()[80:140, 180:270]


def test_directory_is_filtered_and_sorted_naturally(tmp_path):
    for name in ("img10.PNG", "img2.png", "Äpfel.tif", "a.jpg", "a.png", "._a.png"):
        Image.fromarray(PHOTO).save(tmp_path / name)
    Image.fromarray(PHOTO[:30, :, 0]).save(tmp_path / "grey.png")
    (tmp_path / "Thumbs.db").write_bytes(b"x")
    (tmp_path / "out").mkdir()
    stack = cooc.read(tmp_path)
    assert stack.layout.names == ("a.jpg", "a.png", "Äpfel", "grey", "img2", "img10")
    assert [frame.shape for frame in stack] == [(*size, 3) for size in stack.layout.sizes]
    np.testing.assert_array_equal(stack[3][..., 2], PHOTO[:30, :, 0])
    np.testing.assert_array_equal(stack[2], PHOTO)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PHOTO).save(path, exif=exif)
    stack = cooc.read(path)
    stored_image = Image.fromarray(PHOTO) if suffix == "tif" else Image.open(path)
    stored_image.info["exif"] = exif.tobytes()
    np.testing.assert_array_equal(stack[0], ImageOps.exif_transpose(stored_image))
    assert stack.layout.sizes[0] == stack[0].shape[:2]


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("P", "a.tif"), ("CMYK", "a.jpg"), ("CMYK", "a.tif")])
def test_other_color_modes_read_as_rgb(tmp_path, mode, name):
    Image.fromarray(PHOTO).convert(mode).save(tmp_path / name)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGB"), int)
    assert np.abs(cooc.read(tmp_path / name)[0] - expected).max() <= 1


def test_transparent_pixels_are_white(tmp_path):
    Image.fromarray(np.dstack([PHOTO, np.zeros(PHOTO.shape[:2], np.uint8)])).save(tmp_path / "a.png")
    assert (cooc.read(tmp_path / "a.png")[0] == 255).all()


def encode_pnm(pixels, is_binary=True):
    magic_number = (3 if pixels.shape[-1] == 3 else 2) + 3 * is_binary
    samples = pixels.astype(">u2").tobytes() if is_binary else " ".join(map(str, pixels.flat)).encode()
    return f"P{magic_number}\n# comment\n{pixels.shape[1]} {pixels.shape[0]}\n4095\n".encode() + samples


ENCODERS = {
    "a.png": imagecodecs.png_encode,
    "a.jp2": lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0, codecformat="jp2", bitspersample=16),
    "a.j2k": lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0, codecformat="j2k", bitspersample=12),
    "a.avif": lambda pixels: imagecodecs.avif_encode(pixels, bitspersample=12, speed=10),
    "binary.pnm": encode_pnm,
    "plain.pnm": lambda pixels: encode_pnm(pixels, is_binary=False),
}


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("name", ENCODERS)
def test_12_bit_values_are_read_exactly(tmp_path, name, channel_count):
    pixels = np.random.default_rng(0).integers(0, 4096, (32, 48, channel_count), np.uint16)
    (tmp_path / name).write_bytes(ENCODERS[name](pixels))
    series = cooc.read(tmp_path / name).series
    assert (series.channel_count, series.is_uint8) == (channel_count, False)
    np.testing.assert_array_equal(series.read_pixels(0), pixels, strict=True)


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(("name", "max_value"), [("a.png", 65535), ("a.jp2", 65535), ("a.j2k", 4095)])
def test_high_bit_depth_alpha_is_composited(tmp_path, name, max_value, channel_count):
    pixels = np.full((32, 48, channel_count + 1), 1000, np.uint16)
    pixels[:16, :, -1], pixels[16:, :, -1] = 0, max_value
    (tmp_path / name).write_bytes(ENCODERS[name](pixels))
    actual = cooc.read(tmp_path / name).read_pixels(0)
    assert actual[[0, -1], 0].tolist() == [[max_value] * channel_count, [1000] * channel_count]


def test_10_bit_heic_keeps_its_depth():
    """A lossless 64×64 grey ramp from 400 to 463 along X, in RGB. It is stored, since encoders are GPL."""
    pixels = cooc.read(Path(__file__).with_name("ramp_10_bit.heic")).read_pixels(0)
    assert pixels[0].tolist() == [[value] * 3 for value in range(400, 464)]


def test_truncated_16_bit_pnm_is_an_error(tmp_path):
    (tmp_path / "a.ppm").write_bytes(encode_pnm(PHOTO)[:-10])
    with pytest.raises(cooc.CoocError, match=r"a\.ppm"):
        cooc.read(tmp_path)


def test_directory_lists_all_common_suffixes(tmp_path):
    suffixes = ["bmp", "dib", "j2k", "jp2", "jpe", "pbm", "pcx", "pnm", "qoi", "tga"]
    for suffix in suffixes:
        Image.fromarray(PHOTO).convert("1" if suffix == "pbm" else "RGB").save(tmp_path / f"{suffix}.{suffix}")
    stack = cooc.read(tmp_path)
    assert list(stack.layout.names) == suffixes
    assert all(frame.shape == PHOTO.shape for frame in stack)
    np.testing.assert_array_equal(stack[2], PHOTO)


@pytest.mark.parametrize(
    ("source", "directory", "file_names"),
    [
        ("../a", "a", ("1.png",)),
        ("../a/1.png", "a", ("1.png",)),
        ("../?/*.png", ".", ("a/1.png", "b/2.png")),
        ("../[a]/../b/*.png", ".", ("b/2.png",)),
        (["2.png", "../a/1.png"], ".", ("b/2.png", "a/1.png")),
    ],
)
def test_relative_paths_are_made_absolute(tmp_path, monkeypatch, source, directory, file_names):
    for name in ("a/1.png", "b/2.png"):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(PHOTO).save(tmp_path / name)
    monkeypatch.chdir(tmp_path / "b")
    stack = cooc.read(source)
    monkeypatch.chdir(tmp_path)
    assert (stack.series.path, stack.layout.file_names) == (tmp_path / directory, file_names)
    assert stack.series.list_files() == [tmp_path / directory / name for name in file_names]
    np.testing.assert_array_equal(stack[0], PHOTO)


def test_error_names_corrupt_file(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "truncated.jpg")
    (tmp_path / "truncated.jpg").write_bytes((tmp_path / "truncated.jpg").read_bytes()[:1200])
    with pytest.raises(cooc.CoocError, match=r"truncated\.jpg"):
        cooc.read(tmp_path)[0]


def test_bad_files_can_be_skipped_and_are_listed(tmp_path):
    for name in ("a.jpg", "truncated.jpg", "z.jpg"):
        Image.fromarray(PHOTO).save(tmp_path / name)
    (tmp_path / "truncated.jpg").write_bytes((tmp_path / "truncated.jpg").read_bytes()[:1200])
    (tmp_path / "empty.png").touch()
    stack = cooc.read(tmp_path, skip_bad=True)
    assert stack.layout.names == ("a", "z") and repr(stack).endswith("Skipped: empty.png, truncated.jpg")


def test_heic_orientation_is_applied():
    """Black, 64×48, with a red square at the top left and a 90° rotation. It is stored, since encoders are GPL."""
    stack = cooc.read(Path(__file__).with_name("turned.heic"))
    assert stack.layout.sizes[0] == stack[0].shape[:2] == (64, 48)
    assert stack[0][4, -4].tolist() == pytest.approx([255, 0, 0], abs=8)


def test_glob_over_directories_gives_unique_names(tmp_path):
    for name in ("day2/cell.png", "day10/cell.png", "day10/other.png", "day10/notes.jpg", "x[1]/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PHOTO).save(tmp_path / name)
    assert cooc.read(tmp_path / "day*/*.png").layout.names == ("day2-cell.png", "day10-cell.png", "other")
    assert len(cooc.read(tmp_path / "x[1]")) == 1
