"""The meaning of a TIFF page's samples: its color space, its alpha and its extra channels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from napari_cooc.errors import CoocError
from napari_cooc.io import color_spaces

COLOR_SAMPLE_COUNTS: dict[int, int] = {
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
CMYK_INK_SET = 1


@dataclass(frozen=True, eq=False)
class SampleEncoding:
    """Converts a pixel's samples to grey or RGB, followed by the extra samples that are not alpha."""

    photometric: int = PHOTOMETRIC.MINISBLACK
    sample_count: int = 1
    max_value: float = 1
    alpha_index: int | None = None
    is_premultiplied: bool = False
    palette: np.ndarray | None = None
    luma_coefficients: tuple[float, ...] = ()
    reference_levels: tuple[float, ...] = ()

    @classmethod
    def from_page(cls, page: TiffPage, use_palette: bool) -> Self:
        """Read the tags of `page`, whose file is open. Without `use_palette`, palette indices are intensities."""
        photometric = _get_decoded_photometric(page)
        if photometric == PHOTOMETRIC.PALETTE and not (use_palette and page.colormap is not None):
            photometric = PHOTOMETRIC.MINISBLACK
        first_extra_index = page.samplesperpixel - len(page.extrasamples)
        alpha_types = {
            index: sample_type
            for index, sample_type in enumerate(page.extrasamples, first_extra_index)
            if sample_type in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
            and index >= COLOR_SAMPLE_COUNTS.get(photometric, 1)
        }
        alpha_index = min(alpha_types, default=None)
        return cls(
            photometric,
            page.samplesperpixel,
            _get_max_value(page),
            alpha_index,
            is_premultiplied=alpha_index is not None and alpha_types[alpha_index] == EXTRASAMPLE.ASSOCALPHA,
            palette=np.asarray(page.colormap, np.uint16).T if photometric == PHOTOMETRIC.PALETTE else None,
            luma_coefficients=read_rationals(page, "YCbCrCoefficients"),
            reference_levels=read_rationals(page, "ReferenceBlackWhite"),
        )

    @property
    def is_color(self) -> bool:
        return self.photometric in COLOR_SAMPLE_COUNTS or self.palette is not None

    @property
    def channel_count(self) -> int:
        return (3 if self.is_color else 1) + len(self._extra_channel_indices)

    @property
    def _extra_channel_indices(self) -> list[int]:
        indices = range(COLOR_SAMPLE_COUNTS.get(self.photometric, 1), self.sample_count)
        return [index for index in indices if index != self.alpha_index]

    def convert_samples(self, samples: np.ndarray) -> np.ndarray:
        """Convert (..., sample_count) `samples` to (..., channel_count)."""
        if self.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and self.alpha_index is None:
            return samples
        color = self._convert_color(samples[..., : COLOR_SAMPLE_COUNTS.get(self.photometric, 1)])
        if self.alpha_index is not None:
            opacity = samples[..., [self.alpha_index]] / np.float32(self.max_value)
            white = self.max_value if self.palette is None else np.iinfo(np.uint16).max
            # Premultiplied ink is already composited over white paper.
            if not (self.is_premultiplied and self.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED)):
                color = color_spaces.blend_over_white(color, opacity, white, self.is_premultiplied)
        extra_indices = self._extra_channel_indices
        return np.concatenate([color, samples[..., extra_indices]], axis=-1) if extra_indices else color

    def _convert_color(self, samples: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette.take(samples[..., 0], axis=0)
        match self.photometric:
            case PHOTOMETRIC.MINISWHITE if samples.dtype.kind in "bu":
                return samples ^ samples.dtype.type(self.max_value)
            case PHOTOMETRIC.SEPARATED:
                return color_spaces.convert_cmyk_to_rgb(samples, self.max_value)
            case PHOTOMETRIC.YCBCR:
                return color_spaces.convert_ycbcr_to_rgb(
                    samples, self.max_value, self.luma_coefficients, self.reference_levels
                )
            case PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB:
                return color_spaces.convert_lab_to_rgb(samples, self.max_value, self.photometric == PHOTOMETRIC.CIELAB)
        return samples


def has_raw_subsampled_chroma(page: TiffPage) -> bool:
    """Return whether `page` is subsampled YCbCr without an image codec, which tifffile does not decode."""
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    return is_ycbcr and page.is_subsampled and page.compression not in TIFF.IMAGE_COMPRESSIONS


def read_rationals(page: TiffPage, tag_name: str) -> tuple[float, ...]:
    """Return the values of a RATIONAL tag, or none if the tag is absent or a denominator is 0."""
    terms = np.ravel(page.tags.valueof(tag_name, ())).tolist()
    if len(terms) % 2 or 0 in terms[1::2]:
        return ()
    return tuple(numerator / denominator for numerator, denominator in zip(terms[::2], terms[1::2], strict=True))


def _get_decoded_photometric(page: TiffPage) -> int:
    """Return the color space of the decoded samples. MINISBLACK stands for any that needs no conversion."""
    if page.photometric == PHOTOMETRIC.ITULAB:
        raise CoocError(f"{page.parent.filehandle.path} has the unsupported color space ITULAB: export it as RGB.")
    if page.samplesperpixel < COLOR_SAMPLE_COUNTS.get(page.photometric, 1):
        return PHOTOMETRIC.MINISBLACK
    if page.photometric == PHOTOMETRIC.SEPARATED and page.tags.valueof("InkSet", CMYK_INK_SET) != CMYK_INK_SET:
        return PHOTOMETRIC.MINISBLACK
    codec_returns_rgb = page.compression in TIFF.IMAGE_COMPRESSIONS and page.planarconfig == PLANARCONFIG.CONTIG
    if page.photometric == PHOTOMETRIC.YCBCR and (codec_returns_rgb or has_raw_subsampled_chroma(page)):
        return PHOTOMETRIC.RGB
    return page.photometric


def _get_max_value(page: TiffPage) -> float:
    dtype: np.dtype = np.dtype(page.dtype)
    if dtype.kind == "u" and isinstance(page.bitspersample, int):
        return 2**page.bitspersample - 1
    return np.iinfo(dtype).max if dtype.kind in "ui" else 1
