"""Matrix products. Those with weights take most of a tick, and are bound by how fast the weights can be read.

The weights are stored in panels of as many columns as the registers can hold sums for, so they are read in order.
Weights whose input is zero, as after a ReLU or in a sparse observation, are not read at all. Each sum takes its terms
in the order of the inputs, so neither the skipping nor the size of the panels changes a result.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..world_spec import Array
from .cpu import CACHE_LINE_BYTES
from .kernel import Kernel, Place
from .llvm_ir import FLOAT32, INT32, INT64, UINT8, Index, Value, Variable
from .maths import minimum
from .multipliers import multiplier_for
from .reductions import SUM
from .shaping import add_axes, concatenate, drop_axes, narrow, pad, reshape
from .sizes import product
from .tensors import Stored, Tensor, constant, copied, empty

COLUMN_MULTIPLE = 16
"""The widest vector of any CPU. A result's rows are padded to this, so that only whole vectors are written."""
FEWEST_TO_SKIP = 1024
"""With fewer weights, looking for zeros costs more than it saves."""
SCAN = 8
"""So many inputs are checked for zeros at once."""
PREFETCH_BYTES = 2048
"""The CPU cannot foresee which weights are skipped, so the code asks for them this far ahead."""

_SET_BITS = constant([[*(bit for bit in range(8) if mask >> bit & 1), *[0] * 8][:8] for mask in range(256)], UINT8)
"""For each byte, the places of its ones, then zeros."""


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """As in numpy."""
    if right.rank == 1:
        return drop_axes(matmul(left, add_axes(right, [1])), [-1])
    if left.rank == 1:
        return drop_axes(matmul(add_axes(left, [0]), right), [-2])
    if left.shape[-1] != right.shape[-2]:
        raise ValueError("its matrices do not fit together")
    weights = right.known
    is_one_matrix = product(right.shape[:-2]) == 1 and 0 not in right.shape
    # Zero times infinity is NaN, so such weights must not be skipped.
    if weights is not None and is_one_matrix and left.dtype == right.dtype == FLOAT32 and np.isfinite(weights).all():
        result = times_weights(left, weights.reshape(weights.shape[-2:]))
        return add_axes(result, range(right.rank - left.rank))
    return drop_axes(SUM(add_axes(left, [-1]) * add_axes(right, [-3]), [-2]), [-2])


def times_weights(inputs: Tensor, weights: Array) -> Tensor:
    """[..., depth] times [depth, columns]. Both are float32; or they are bytes and int8, and the result is int32."""
    depth, columns = weights.shape
    rows = product(inputs.shape[:-1])
    matrix = reshape(inputs, (rows, depth)).stored()
    result = empty((rows, _round_up(columns, COLUMN_MULTIPLE)), FLOAT32 if inputs.dtype == FLOAT32 else INT32)
    if rows != 0:
        result.buffer.steps.append(Product(matrix, weights, result))
    return reshape(narrow(result, 1, 0, columns), (*inputs.shape[:-1], columns))


@dataclass(frozen=True)
class Product:
    """The step that fills `result`. A batch looks inside it, to multiply several agents' rows at once."""

    inputs: Stored
    weights: Array
    result: Stored

    def __call__(self, kernel: Kernel) -> None:
        _ProductWriter(kernel, self.inputs, self.weights, self.result).write()


class _ProductWriter:
    """Writes the kernel of one product. It takes the inputs in words: see `multipliers`."""

    def __init__(self, kernel: Kernel, inputs: Stored, weights: Array, result: Stored) -> None:
        self._kernel = kernel
        self._result = result
        self._multiplier = multiplier = multiplier_for(inputs.dtype, inputs.shape[0] == 1, kernel.cpu)
        if multiplier.largest_input:  # The excess is mostly zero, and is then skipped.
            capped = minimum(inputs, multiplier.largest_input)
            inputs = concatenate([capped, inputs - capped], 1).stored()
            weights = np.concatenate([weights, weights])
        self._rows = inputs.shape[0]
        self._tile_rows = min(self._rows, multiplier.most_rows) if isinstance(self._rows, int) else multiplier.most_rows
        self._words = -(-len(weights) // multiplier.depth)
        padding = self._words * multiplier.depth - len(weights)
        self._inputs = pad(inputs.cast(multiplier.input_type), 1, 0, padding).stored()
        if multiplier.depth > 1 and self._inputs.strides[1] != 1:  # A word's inputs must lie side by side.
            self._inputs = copied(self._inputs)
        self._first_sums: Tensor = constant(np.zeros((1, 1), multiplier.sum_type))
        if multiplier.weight_type == UINT8:
            weights = weights.view(UINT8) ^ 128
            self._first_sums = (SUM(inputs.cast(INT32), [1]) * -128).stored()
        weights = weights.astype(multiplier.weight_type, copy=False)

        self._vectors = -(-weights.shape[1] // kernel.cpu.lanes)
        most = kernel.cpu.accumulators // self._tile_rows
        self._panel_vectors = self._vectors if self._vectors <= most else 1 << (most.bit_length() - 1)
        self._weights = np.pad(weights, [(0, padding), (0, self._vectors * kernel.cpu.lanes - weights.shape[1])])

        self._skips = weights.size >= FEWEST_TO_SKIP and self._words >= 2 * SCAN
        step_bytes = self._panel_vectors * kernel.cpu.lanes * multiplier.depth * weights.itemsize
        self._ahead = max(1, PREFETCH_BYTES // step_bytes)
        self._used_words = empty((self._rows, self._words + SCAN + self._ahead), INT32)
        """In the first row of each tile: which words are not zero in all of its rows. `_counts` says how many."""
        self._counts = empty((self._rows,), INT64)

    def write(self) -> None:
        if self._skips:
            for first_row, rows in self._tiles():
                self._list_used_words(first_row, rows)
        whole_panels, vectors_left = divmod(self._vectors, self._panel_vectors)
        self._write_panels(0, whole_panels, self._panel_vectors)
        if vectors_left:
            self._write_panels(whole_panels * self._panel_vectors, 1, vectors_left)

    def _tiles(self) -> Iterator[tuple[Index, int]]:
        """Each tile's first row, and its number of rows. There is code for each number that the last tile may have."""
        kernel = self._kernel
        if isinstance(self._rows, int):
            yield from kernel.pieces(self._rows, self._tile_rows)
            return
        rows = kernel.value(kernel.size(self._rows))
        rows_left = rows % self._tile_rows
        covered = rows - rows_left
        for first_row in kernel.loop(0, covered, self._tile_rows):
            yield first_row, self._tile_rows
        for count in range(1, self._tile_rows):
            with kernel.when(rows_left.equals(count)):
                yield covered, count

    def _list_used_words(self, first_row: Index, rows: int) -> None:
        """This has no branch, since none could be predicted. Of each SCAN places written, only the used count."""
        kernel = self._kernel
        count = Variable(kernel.literal(0, INT64))
        for start, lanes in kernel.pieces(self._words, SCAN):
            bits = self._load_words(first_row, start, lanes).reinterpret(INT32)
            for row in range(1, rows):
                bits |= self._load_words(first_row + row, start, lanes).reinterpret(INT32)
            is_used = ~bits.equals(0)
            mask = is_used.pick([min(lane, lanes) for lane in range(SCAN)]).reinterpret(UINT8).cast(INT64)
            places = _SET_BITS.load(kernel, Place((mask, 0), 1, SCAN)).cast(INT32) + kernel.value(start).cast(INT32)
            self._used_words.store(kernel, Place((first_row, count.get()), 1, SCAN), places)
            count.set(count.get() + mask.intrinsic("ctpop"))
        self._counts.store(kernel, Place((first_row,)), count.get())
        if self._vectors > self._panel_vectors:  # For prefetching, the list goes on into the next panel.
            for number in kernel.loop(0, self._ahead):
                word = self._used_words.load(kernel, Place((first_row, number)))
                self._used_words.store(kernel, Place((first_row, count.get() + number)), word + self._words)

    def _write_panels(self, first_vector: int, panels: int, vectors: int) -> None:
        """Pack these panels as [panel, word, vector, lane and input], and multiply each with all the tiles."""
        kernel = self._kernel
        lanes = kernel.cpu.lanes
        columns = self._weights[:, first_vector * lanes : (first_vector + panels * vectors) * lanes]
        split = columns.reshape(self._words, self._multiplier.depth, panels, vectors, lanes)
        packed = constant(split.transpose(2, 0, 3, 4, 1).reshape(panels, self._words, vectors, -1))
        for panel in kernel.loop(0, panels):
            for first_row, rows in self._tiles():
                sums = self._multiply_tile(packed, panel, first_row, rows, vectors)
                for row in range(rows):
                    for vector in range(vectors):
                        column = (panel * vectors + first_vector + vector) * lanes
                        self._result.store(kernel, Place((first_row + row, column), 1, lanes), sums[row][vector].get())

    def _multiply_tile(
        self, packed: Stored, panel: Index, first_row: Index, rows: int, vectors: int
    ) -> list[list[Variable]]:
        kernel = self._kernel
        lanes = kernel.cpu.lanes
        multiplier = self._multiplier
        starts = [self._first_sums.load(kernel, Place((first_row + row, 0))).repeat(lanes) for row in range(rows)]
        sums = [[Variable(start) for _ in range(vectors)] for start in starts]
        for word in self._words_to_multiply(packed, panel, first_row, vectors):
            weights: dict[int, Value] = {}
            for row in range(rows):
                address = self._inputs.address(kernel, Place((first_row + row, word * multiplier.depth)))
                inputs = address.load_in_turn(multiplier.sum_type).repeat(lanes)
                for vector, total in enumerate(sums[row]):
                    if vector not in weights:
                        address = packed.address(kernel, Place((panel, word, vector, 0)))
                        weights[vector] = address.load_in_turn(packed.dtype, lanes * multiplier.depth)
                    total.set(multiplier.add_products(total.get(), inputs, weights[vector]))
        return sums

    def _words_to_multiply(self, packed: Stored, panel: Index, first_row: Index, vectors: int) -> Iterator[Index]:
        kernel = self._kernel
        if not self._skips:
            yield from kernel.loop(0, self._words)
            return
        step_bytes = vectors * kernel.cpu.lanes * self._multiplier.depth * packed.dtype.itemsize
        for number in kernel.loop(0, self._counts.load(kernel, Place((first_row,)))):
            # Past the count, the list holds leftovers. They do no harm as hints.
            later = self._used_words.load(kernel, Place((first_row, number + self._ahead))).cast(INT64)
            later_weights = packed.address(kernel, Place((panel, later, 0, 0)))
            for offset_bytes in range(0, step_bytes, CACHE_LINE_BYTES):
                (later_weights + offset_bytes).prefetch()
            yield self._used_words.load(kernel, Place((first_row, number))).cast(INT64)

    def _load_words(self, row: Index, start: Index, words: int) -> Value:
        depth = self._multiplier.depth
        inputs = self._inputs.load(self._kernel, Place((row, start * depth), 1, words * depth))
        return inputs.repeat(words * depth).reinterpret(self._multiplier.sum_type)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
