"""The instruction at the heart of a matrix product, for each type of number on each CPU.

Each adds to a vector of sums, one for each column, the products of one 32-bit word of inputs with those columns'
weights. The word holds one float32 or int32, two int16s, or four bytes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .cpu import Cpu
from .layout import TILE_ROWS
from .llvm_ir import FLOAT32, INT8, INT16, INT32, UINT8, DType, Value


class Multiplier(NamedTuple):
    input_type: DType
    weight_type: DType
    """If it is uint8, 128 is added to each weight, and its share is taken off the sums."""
    sum_type: DType
    add_products: Callable[[Value, Value, Value], Value]
    """(the sums, the word in each of their lanes, the weights) -> the new sums."""
    largest_input: int | None = None
    """If it is given, a larger byte is taken as the sum of two."""
    most_rows: int = TILE_ROWS
    """How many rows' sums fit in the registers that this instruction leaves."""

    @property
    def depth(self) -> int:
        """The inputs in a word."""
        return 4 // self.input_type.itemsize


def multiplier_for(inputs: DType, one_row: bool, cpu: Cpu) -> Multiplier:
    """For inputs of float32 with weights of the same, or for inputs of int8 or uint8 with weights of int8."""
    if inputs == FLOAT32:
        return Multiplier(FLOAT32, FLOAT32, FLOAT32, _fused_multiply_add)
    if cpu.has("dotprod"):  # Both factors are signed, or neither.
        return Multiplier(inputs, inputs, INT32, partial(_neon_dot, "sdot" if inputs == INT8 else "udot"))
    if cpu.has("avx512vnni") or cpu.has("avxvnni"):  # Just one factor is signed.
        return Multiplier(inputs, UINT8 if inputs == INT8 else INT8, INT32, _vnni_dot)
    if cpu.has("avx2") and inputs == UINT8 and not one_row:  # Up to 128, a pair of products cannot saturate.
        return Multiplier(UINT8, INT8, INT32, _avx_bytes, largest_input=128, most_rows=TILE_ROWS - 1)
    if cpu.has("avx2"):  # This takes more instructions, but pairs are more often zero, so fewer weights are read.
        return Multiplier(INT16, INT8, INT32, _avx_pairs)
    return Multiplier(INT32, INT16, INT32, _widening_multiply_add)


def _fused_multiply_add(sums: Value, word: Value, weights: Value) -> Value:
    return word.intrinsic("fmuladd", weights, sums)


def _neon_dot(instruction: str, sums: Value, word: Value, weights: Value) -> Value:
    name = f"llvm.aarch64.neon.{instruction}.v4i32.v16i8"
    return sums.code.call(name, [sums, weights, word.reinterpret(INT8)], INT32, sums.lanes)


def _vnni_dot(sums: Value, word: Value, weights: Value) -> Value:
    words = weights.reinterpret(INT32)
    unsigned, signed = (words, word) if weights.dtype == UINT8 else (word, words)
    return sums.code.call(f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}", [sums, unsigned, signed], INT32, sums.lanes)


def _avx_bytes(sums: Value, word: Value, weights: Value) -> Value:
    name = "llvm.x86.avx512.pmaddubs.w.512" if sums.lanes == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    pairs = sums.code.call(name, [word.reinterpret(INT8), weights], INT16, 2 * sums.lanes)
    return _avx_pairs(sums, pairs, sums.code.literal(1, INT16, pairs.lanes))


def _avx_pairs(sums: Value, word: Value, weights: Value) -> Value:
    name = "llvm.x86.avx512.pmaddw.d.512" if sums.lanes == 16 else "llvm.x86.avx2.pmadd.wd"
    return sums + sums.code.call(name, [word.reinterpret(INT16), weights.cast(INT16)], INT32, sums.lanes)


def _widening_multiply_add(sums: Value, word: Value, weights: Value) -> Value:
    """Both factors are shown to fit in 16 bits, so that NEON can use `smlal`."""
    return sums + word.reinterpret(INT16).pick([0] * sums.lanes).cast(INT32) * weights.cast(INT32)
