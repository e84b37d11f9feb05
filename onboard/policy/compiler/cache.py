"""Keeps compiled programs on disk, so that a node's start compiles nothing.

A file is a checksum, the length of the `Program`, the program as msgpack, and from the next page on the weights. The
weights are mapped into memory, so all the nodes on one machine share them.
"""

import contextlib
import hashlib
import mmap
import os
import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import llvmlite
import msgspec
import numpy as np

from ...files.writing import cache_folder, write_atomically
from ..manifest import Manifest
from ..world_spec import Array
from .cpu import CACHE_LINE_BYTES, this_cpu
from .layout import Program

KEPT_BYTES = 256 << 20
"""Past this, the programs that were used longest ago are removed."""
SUFFIX = ".program"

_HEADER = struct.Struct("<32sQ")
_PAGE_BYTES = 4096


def cached_program(manifest: Manifest, models: Sequence[Sequence[bytes]], for_batches: bool) -> tuple[Program, Array]:
    """The program for this CPU and its weights. A damaged file is made again, and a full disk only costs time."""
    key = _key(manifest, models, for_batches)
    path = cache_folder("code") / f"{key.hex()[:32]}{SUFFIX}"
    with contextlib.suppress(OSError, ValueError):
        return _read(path, key)

    from .program import compile_policy  # Most of the compiler is needed only here.

    program, weights = compile_policy(manifest, models, this_cpu(), for_batches)
    with contextlib.suppress(OSError, ValueError):
        _write(path, key, program, weights)
        return _read(path, key)
    return program, aligned_bytes(len(weights), weights)


def aligned_bytes(count: int, content: Array | int = 0) -> Array:
    """A block of memory that begins at a cache line."""
    block = np.zeros(count + CACHE_LINE_BYTES, np.uint8)
    start = -block.ctypes.data % CACHE_LINE_BYTES
    block[start : start + count] = content
    return block[start : start + count]


def _key(manifest: Manifest, models: Sequence[Sequence[bytes]], for_batches: bool) -> bytes:
    """Covers all that the code depends on."""
    model_digests = [[hashlib.sha256(model).digest() for model in stages] for stages in models]
    compiler = [_source_digest(), llvmlite.__version__, this_cpu(), for_batches]
    policy = [manifest.world.groups, manifest.networks, model_digests]
    return hashlib.sha256(msgspec.msgpack.encode([compiler, policy])).digest()


@cache
def _source_digest() -> bytes:
    """Of the compiler, and of the modules beside it, from which it takes the rules of a policy."""
    compiler = Path(__file__).parent
    sources = sorted([*compiler.rglob("*.py"), *compiler.parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _read(path: Path, key: bytes) -> tuple[Program, Array]:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_size < _HEADER.size:
            raise ValueError("Another user's machine code is never run.")
        content = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    checksum, length = _HEADER.unpack(content[: _HEADER.size])
    if checksum != _checksum(key, content[len(checksum) :]):
        raise ValueError("The file is damaged.")
    with contextlib.suppress(OSError):
        path.touch()
    program = msgspec.msgpack.decode(content[_HEADER.size : _HEADER.size + length], type=Program)
    return program, np.frombuffer(content[_weights_start(length) :], np.uint8)


def _write(path: Path, key: bytes, program: Program, weights: Array) -> None:
    encoded = msgspec.msgpack.encode(program)
    start = (_HEADER.pack(b"", len(encoded)) + encoded).ljust(_weights_start(len(encoded)), b"\0")
    checked = start[len(key) :] + weights.tobytes()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(path, _checksum(key, checked) + checked)
    kept_bytes = len(checked)
    others = {other: other.stat() for other in path.parent.glob(f"*{SUFFIX}") if other != path}
    for other in sorted(others, key=lambda other: -others[other].st_mtime):
        kept_bytes += others[other].st_size
        if kept_bytes > KEPT_BYTES:
            other.unlink(missing_ok=True)


def _checksum(key: bytes, content: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key)
    digest.update(content)
    return digest.digest()


def _weights_start(program_bytes: int) -> int:
    return -(-(_HEADER.size + program_bytes) // _PAGE_BYTES) * _PAGE_BYTES
