"""Decoding of still images other than TIFF, at their stored bit depth.

Pillow reads every header and all 8-bit images. It reduces deeper color to 8 bits, so other decoders read that.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from napari_cooc.io.calibration import Calibration
from napari_cooc.io.color_spaces import blend_over_white
from napari_cooc.io.layout import Size
from napari_cooc.io.series import apply_orientation, composite_over_white, translate_read_errors

SUFFIXES = {".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".mpo", ".webp", ".gif"}
SUFFIXES |= {".avif", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"}
SUFFIXES |= {".pnm", ".pbm", ".pgm", ".ppm", ".pfm", ".bmp", ".dib", ".tga", ".pcx", ".qoi"}
GREY_MODES = {"1", "L", "LA", "La", "I", "I;16", "I;16B", "I;16L", "F"}
HEADER_BYTE_COUNT = 2**14  # searched for the bit depth of a JPEG 2000 or AVIF file

pillow_heif.register_heif_opener()


class ImageHeader(NamedTuple):
    size: Size
    channel_count: int
    is_rgb: bool
    is_uint8: bool
    calibration: Calibration = Calibration()


def read_header(path: Path) -> ImageHeader:
    """Describe what `decode_image` returns, without decoding the pixels."""
    with translate_read_errors(path), Image.open(path) as image:
        is_rgb = image.mode not in GREY_MODES and _get_raw_mode(image) != "LA;16B"
        is_uint8 = image.mode[0] not in "IF" and _read_bit_depth(image, path) <= 8
        size = (image.width, image.height) if _get_orientation(image) in (5, 6, 7, 8) else (image.height, image.width)
    return ImageHeader(size, 3 if is_rgb else 1, is_rgb, is_uint8)


def decode_image(path: Path) -> np.ndarray:
    """Return the first frame as upright grey or RGB (Y, X, C) pixels, composited over white."""
    with translate_read_errors(path), Image.open(path) as image:
        orientation, bit_depth = _get_orientation(image), _read_bit_depth(image, path)
        pixels = _decode_high_bit_depth(image, path, bit_depth) if bit_depth > 8 else _decode_with_pillow(image)
    return apply_orientation(pixels, orientation)


def _get_orientation(image: Image.Image) -> int:
    # The PNG plugin's own getexif decodes the whole image, to look for a tag after the pixels.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _get_raw_mode(image: Any) -> Any:
    return image.tile[0].args if image.format in ("PNG", "PPM") else None


def _read_bit_depth(image: Image.Image, path: Path) -> int:
    """Return the stored bits per sample if Pillow would reduce or rescale them, and otherwise at most 8."""
    match image.format, _get_raw_mode(image):
        case ("PNG", "RGB;16B" | "RGBA;16B" | "LA;16B") | ("PPM", "I;16B"):
            return 16
        case "PPM", (_, int(max_value)):
            return max_value.bit_length()
        case "HEIF", _:
            return image.info.get("bit_depth", 8)
        case "JPEG2000", _ if image.mode not in ("P", "PA", "CMYK"):
            # The depth minus 1 follows the size in a JP2 header box, or the grid in a codestream's SIZ segment.
            depth_code = _find_header_byte(path, rb"\A\xff\x4f\xff\x51.{38}|ihdr.{10}")
            return 8 if depth_code in (0, 255) else (depth_code & 0x7F) + 1
        case "AVIF", _:
            flags = _find_header_byte(path, rb"av1C.{2}")
            return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10
    return 8


def _find_header_byte(path: Path, prefix_pattern: bytes) -> int:
    """Return the byte after the first match of `prefix_pattern` at the start of the file, or 0."""
    with path.open("rb") as file:
        match = re.search(b"(?:" + prefix_pattern + b")(.)", file.read(HEADER_BYTE_COUNT), re.DOTALL)
    return ord(match[1]) if match else 0


def _decode_with_pillow(image: Image.Image) -> np.ndarray:
    if image.mode[0] in "IF":
        return np.atleast_3d(np.asarray(image))
    has_alpha = image.has_transparency_data
    mode = ("L" if image.mode in GREY_MODES else "RGB") + "A" * has_alpha
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return composite_over_white(pixels) if has_alpha else pixels


def _decode_high_bit_depth(image: Image.Image, path: Path, bit_depth: int) -> np.ndarray:
    """Return the stored values, which range from 0 to `2**bit_depth - 1`."""
    import imagecodecs

    is_premultiplied = False
    match image.format:
        case "PNG":
            pixels = imagecodecs.png_decode(path.read_bytes())
        case "JPEG2000":
            pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
        case "AVIF":
            pixels = imagecodecs.avif_decode(path.read_bytes(), index=0)
        case "HEIF":
            heif_file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
            pixels, is_premultiplied = np.asarray(heif_file), heif_file.premultiplied_alpha
        case _:
            pixels = _decode_pnm(image, path)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[-1] in (2, 4):
        max_value = min(2**bit_depth - 1, np.iinfo(pixels.dtype).max)
        pixels = blend_over_white(
            pixels[..., :-1], pixels[..., -1:] / np.float32(max_value), max_value, is_premultiplied
        )
    return pixels[..., :1] if image.mode in GREY_MODES else pixels


def _decode_pnm(image: Any, path: Path) -> np.ndarray:
    tile, shape = image.tile[0], (image.height, image.width, len(image.getbands()))
    data, sample_count = path.read_bytes()[tile.offset :], int(np.prod(shape))
    if tile.codec_name == "ppm_plain":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", data).split()[:sample_count])
    else:
        samples = np.frombuffer(data, ">u2", sample_count)
    return samples.astype(np.uint16).reshape(shape)
