"""Matrix products of 8-bit operands with 16-bit accumulators.

A *panel* is a (K, 64) float32 matrix whose columns are vectors. Quantization splits it into *blocks* of `block_size`
rows, with one scale for each column of a block. A quantized block is (2 + block_size / 4, 64) int32: a row of float32
scales, a row of sums, and rows of words that each pack four 8-bit values.

Without VNNI, widening each sum of two products to 32 bits would halve the throughput. The scales therefore keep the
L2 norm of the values that enter one accumulator below √32768. By the Cauchy-Schwarz inequality, their dot product then
fits in int16.
"""

import numpy as np

from napari_cooc.core.jit import jit
from napari_cooc.networks.x86.intrinsics import (
    FIRST_VALUE_ROW,
    PANEL_WIDTH,
    SCALE_ROW,
    SUM_ROW,
    TILE_HEIGHT,
    TILE_WIDTH,
    ZERO_POINT,
    accumulate_tile,
)

MAX_ACCUMULATOR_NORM = 181  # √32768, rounded down
# Limits on the L2 norm of two adjacent quantized values, since vpmaddubsw saturates the sum of their products.
MAX_LEFT_PAIR_NORM, MAX_RIGHT_PAIR_NORM = np.int64(89), np.int64(127)


@jit
def accumulate_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Add the dot product of each column of `left` with each column of `right` to (P * 64, 64) float32 `out`.

    `left` is `quantize_left` of P panels, and `right` is `quantize_right` of one panel with the same `block_size`.
    """
    for panel in range(len(left)):
        for block in range(len(right)):
            for x in range(0, PANEL_WIDTH, TILE_WIDTH):
                for y in range(0, PANEL_WIDTH, TILE_HEIGHT):
                    tile = out[panel * PANEL_WIDTH + y, x:]
                    accumulate_tile(tile, left[panel, block, 0, y:], right[block, 0, x:], right.shape[1])


@jit
def quantize_right(panel: np.ndarray, block_size: np.int64) -> np.ndarray:
    """Return the K / block_size blocks of a (K, 64) `panel`, with unsigned values. Their sum rows are unused."""
    return _quantize_panel(panel, block_size, MAX_RIGHT_PAIR_NORM)


@jit
def quantize_left(panels: np.ndarray, block_size: np.int64) -> np.ndarray:
    """Return the (P, K / block_size) blocks of (P, K, 64) `panels`, with signed values.

    Each word of a sum row holds two int16: the sums of the values that enter the column's two accumulators.
    """
    block_count, row_count = panels.shape[1] // block_size, FIRST_VALUE_ROW + block_size // 4
    quantized = np.empty((len(panels), block_count, row_count, PANEL_WIDTH), np.int32)
    for panel_index in range(len(panels)):
        blocks = _quantize_panel(panels[panel_index], block_size, MAX_LEFT_PAIR_NORM)
        for block_index in range(len(blocks)):
            unsigned, signed = blocks[block_index], quantized[panel_index, block_index]
            for x in range(PANEL_WIDTH):
                signed[SCALE_ROW, x], signed[SUM_ROW, x] = unsigned[SCALE_ROW, x], 0
            for row in range(FIRST_VALUE_ROW, len(unsigned)):
                for x in range(unsigned.shape[1]):
                    signed[row, x] = unsigned[row, x] ^ 0x80808080
                    signed[SUM_ROW, x] += (unsigned[row, x] & 0x00FF00FF) + (unsigned[row, x] >> 8 & 0x00FF00FF)
            sums = signed[SUM_ROW].view(np.int16)
            for x in range(len(sums)):
                sums[x] -= ZERO_POINT * block_size // 2
    return quantized


@jit
def _quantize_panel(panel: np.ndarray, block_size: np.int64, max_pair_norm: np.int64) -> np.ndarray:
    """Return the blocks of `panel`, offset by `ZERO_POINT`.

    Of every four rows a, b, c and d, the pair (a, b) enters the low accumulator and (c, d) the high one.
    """
    row_count = FIRST_VALUE_ROW + block_size // 4
    blocks = _allocate_aligned(len(panel) // block_size * row_count * PANEL_WIDTH).reshape(-1, row_count, PANEL_WIDTH)
    # Rounding block_size / 2 values increases their norm by at most √(block_size / 8).
    accumulator_weight = np.float32((MAX_ACCUMULATOR_NORM - (block_size / 8) ** 0.5) ** -2)
    pair_weight = np.float32(1 / max_pair_norm**2)
    # The first three hold squared norms.
    low_sums, high_sums, pair_maxima, inverse_scales = np.empty((4, PANEL_WIDTH), np.float32)
    for index in range(len(blocks)):
        rows, block, scales = panel[index * block_size :], blocks[index], blocks[index, SCALE_ROW].view(np.float32)
        low_sums[:] = high_sums[:] = pair_maxima[:] = 1e-30
        for row in range(0, block_size, 4):
            a, b, c, d = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
            for x in range(len(a)):
                low_pair, high_pair = a[x] ** 2 + b[x] ** 2, c[x] ** 2 + d[x] ** 2
                low_sums[x], high_sums[x], pair_maxima[x] = (
                    low_sums[x] + low_pair,
                    high_sums[x] + high_pair,
                    select_maximum(pair_maxima[x], max(low_pair, high_pair)),
                )
        for x in range(len(scales)):
            scales[x] = np.sqrt(max(max(low_sums[x], high_sums[x]) * accumulator_weight, pair_maxima[x] * pair_weight))
            inverse_scales[x] = np.float32(1) / scales[x]
        for row in range(0, block_size, 4):
            a, b, c, d = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
            words = block[FIRST_VALUE_ROW + row // 4]
            for x in range(len(a)):
                factor = inverse_scales[x]
                words[x] = _pack_word(a[x] * factor, b[x] * factor, c[x] * factor, d[x] * factor)
    return blocks


@jit
def select_maximum(nonnegative: np.float32, other: np.float32) -> np.float32:
    """Return the maximum by integer comparison. `a = max(a, b)` compiles to a masked store, which is slow on AMD."""
    return np.int32(max(np.float32(nonnegative).view(np.int32), np.float32(other).view(np.int32))).view(np.float32)


@jit
def _pack_word(a: float, b: float, c: float, d: float) -> np.int32:
    """Round four values from -127 to 127, add `ZERO_POINT`, and pack them with `a` in the lowest byte."""
    offset = np.float32(ZERO_POINT + 0.5)
    return np.int32(a + offset) | np.int32(b + offset) << 8 | np.int32(c + offset) << 16 | np.int32(d + offset) << 24


@jit
def _allocate_aligned(word_count: np.int64) -> np.ndarray:
    """Return (word_count,) uninitialized int32 aligned to 64 bytes, so that no vector spans two cache lines."""
    words = np.empty(word_count + 16, np.int32)
    return words[-np.int64(words.ctypes.data) % 64 // 4 :][:word_count]
