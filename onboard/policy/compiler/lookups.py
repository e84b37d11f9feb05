"""Reads and writes rows whose numbers are known only as the code runs. Each is checked before it is used."""

from collections.abc import Callable, Iterator

from .kernel import Kernel, Place
from .layout import Fault
from .llvm_ir import INT64, UINT64, Value
from .sizes import Size
from .tensors import Tensor, constant, copied, elementwise, empty


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """table [rows, width] and int64 [count] -> [count, width]."""
    result = empty((rows.shape[0], table.shape[1]), table.dtype)
    if table.known is not None and rows.known is not None and rows.known.dtype != object:
        if rows.known.min(initial=0) < 0:
            raise ValueError("an index is out of range")
        return constant(table.known[rows.known])

    def take(kernel: Kernel) -> None:
        for own, in_table in _checked_places(kernel, rows, *table.shape):
            result.store(kernel, own, table.load(kernel, in_table))

    result.buffer.steps.append(take)
    return result


def put_rows(table: Tensor, rows: Tensor, updates: Tensor, combine: Callable[[Value, Value], Value]) -> Tensor:
    """A copy of table [rows, width], with updates [count, width] combined into it one after the other."""
    if updates.shape != (rows.shape[0], table.shape[1]) or updates.dtype != table.dtype:
        raise ValueError("its updates do not fit its indices")
    elementwise(combine, updates, updates)  # This refuses a type that cannot be combined.
    result = copied(table)

    def put(kernel: Kernel) -> None:
        for own, in_table in _checked_places(kernel, rows, *table.shape):
            result.store(kernel, in_table, combine(result.load(kernel, in_table), updates.load(kernel, own)))

    result.buffer.steps.append(put)
    return result


def _checked_places(kernel: Kernel, rows: Tensor, table_rows: Size, width: Size) -> Iterator[tuple[Place, Place]]:
    """Each place in [count, width], with its place in the table. A row that the table lacks is reported and skipped."""
    assert rows.dtype == INT64
    for number in kernel.loop(0, kernel.size(rows.shape[0])):
        row = rows.load(kernel, Place((number,)))
        exists = row.cast(UINT64) < kernel.value(kernel.size(table_rows)).cast(UINT64)
        kernel.report(Fault.BAD_INDEX, ~exists)
        with kernel.when(exists):
            for column, lanes in kernel.pieces(width):
                yield Place((number, column), 1, lanes), Place((row, column), 1, lanes)
