"""The microkernel of `quantized_matmul.py`, in vector instructions that numba does not select by itself."""

from itertools import product
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from napari_cooc.networks.device import get_cpu_features

PANEL_WIDTH = 64  # the row stride of panels and blocks, in 32-bit words
SCALE_ROW, SUM_ROW, FIRST_VALUE_ROW = range(3)  # the row indices of a quantized block
ZERO_POINT = 128  # of the right operand, whose bytes are unsigned

# The two intrinsics multiply vectors elementwise and add adjacent products: of int8, and of int16.
LANE_COUNT, MULTIPLY_ADD_INT8, MULTIPLY_ADD_INT16 = (
    (16, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
    if "+avx512bw" in get_cpu_features()
    else (8, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
)
# VNNI adds four int8 products to an int32 accumulator in one instruction. The results are identical.
HAS_VNNI = ("+avx512vnni" if LANE_COUNT == 16 else "+avxvnni") in get_cpu_features()
DOT_PRODUCT_INT8 = f"llvm.x86.avx512.vpdpbusd.{32 * LANE_COUNT}"
# A tile's accumulators occupy half of the vector registers.
TILE_HEIGHT, TILE_WIDTH = LANE_COUNT // 2, 2 * LANE_COUNT

INT8_VECTOR, INT16_VECTOR, INT32_VECTOR = (
    ir.VectorType(ir.IntType(bit_count), LANE_COUNT * 32 // bit_count) for bit_count in (8, 16, 32)
)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


def _resolve_signature(typing_context: Any, out: Any, left: Any, right: Any, row_count: Any) -> Any:
    return numba.void(out, left, right, row_count), _emit_tile_product


accumulate_tile: Any = intrinsic(_resolve_signature)
"""`accumulate_tile(out, left, right, row_count)` adds the product of two int32 blocks to a tile of float32 `out`.

Each block has `row_count` rows. Each array is a view that starts at the tile's first element.
"""


def _emit_tile_product(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    """Emit the LLVM IR of `accumulate_tile`."""
    out, left, right = (
        context.make_array(signature.args[index])(context, builder, arguments[index]) for index in range(3)
    )

    def get_pointer(array: Any, row: Any, column: int, value_type: ir.Type) -> ir.Value:
        row_offset = builder.mul(cgutils.intp_t(row) if isinstance(row, int) else row, cgutils.intp_t(PANEL_WIDTH))
        pointer = builder.gep(array.data, [builder.add(row_offset, cgutils.intp_t(column))])
        return builder.bitcast(pointer, value_type.as_pointer())

    def load_value(array: Any, row: Any, column: int, value_type: ir.Type) -> ir.Value:
        return builder.load(get_pointer(array, row, column, value_type), align=4)

    def broadcast_word(array: Any, row: Any, column: int, vector_type: ir.Type) -> ir.Value:
        word = load_value(array, row, column, INT32_VECTOR.element)
        vector = builder.insert_element(INT32_VECTOR(None), word, cgutils.int32_t(0))
        return builder.bitcast(builder.shuffle_vector(vector, vector, INT32_VECTOR(None)), vector_type)

    def call_intrinsic(name: str, return_type: ir.Type, *operands: ir.Value) -> ir.Value:
        function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)

    def multiply_int16(vector: ir.Value, factor: int, widen: bool) -> ir.Value:
        """With `widen`, adjacent products are also added, to int32."""
        factors = INT16_VECTOR([factor] * INT16_VECTOR.count)
        if widen:
            return call_intrinsic(MULTIPLY_ADD_INT16, INT32_VECTOR, vector, factors)
        return builder.mul(vector, factors)

    def add_products(accumulator: ir.Value, row: Any, y: int, x: int) -> ir.Value:
        operand_type = INT32_VECTOR if HAS_VNNI else INT8_VECTOR
        operands = load_value(right, row, x, operand_type), broadcast_word(left, row, y, operand_type)
        if HAS_VNNI:
            return call_intrinsic(DOT_PRODUCT_INT8, INT32_VECTOR, accumulator, *operands)
        return builder.add(accumulator, call_intrinsic(MULTIPLY_ADD_INT8, INT16_VECTOR, *operands))

    # The initial value cancels the contribution of ZERO_POINT. An int16 accumulator may wrap around in between.
    initial_values = [
        multiply_int16(broadcast_word(left, SUM_ROW, y, INT16_VECTOR), -ZERO_POINT, widen=HAS_VNNI)
        for y in range(TILE_HEIGHT)
    ]
    coordinates = product(range(TILE_HEIGHT), range(0, TILE_WIDTH, LANE_COUNT))
    accumulators = {(y, x): cgutils.alloca_once_value(builder, initial_values[y]) for y, x in coordinates}
    with cgutils.for_range(builder, arguments[3], start=cgutils.intp_t(FIRST_VALUE_ROW)) as loop:
        for (y, x), accumulator in accumulators.items():
            builder.store(add_products(builder.load(accumulator), loop.index, y, x), accumulator)
    for (y, x), accumulator in accumulators.items():
        sums = builder.load(accumulator) if HAS_VNNI else multiply_int16(builder.load(accumulator), 1, widen=True)
        float_sums = builder.sitofp(sums, FLOAT_VECTOR)
        left_scale = broadcast_word(left, SCALE_ROW, y, FLOAT_VECTOR)
        scales = builder.fmul(left_scale, load_value(right, SCALE_ROW, x, FLOAT_VECTOR))
        previous = load_value(out, y, x, FLOAT_VECTOR)
        result = call_intrinsic(f"llvm.fmuladd.v{LANE_COUNT}f32", FLOAT_VECTOR, float_sums, scales, previous)
        builder.store(result, get_pointer(out, y, x, FLOAT_VECTOR), align=4)
