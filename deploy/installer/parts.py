"""The files of a payload, as a vehicle keeps them: unpacked, each in a folder that is named by its SHA-256."""

from __future__ import annotations

import hashlib
import io
import json
import shutil
import zipfile
import zlib
from pathlib import Path

from .system import Refusal, write_file

PARTS = Path("parts")
POLICY = "policy.covey"
CHECKSUMS = ".contents"
"""In each part's folder, the CRC-32 of every file that the part was unpacked to."""


def store(sha256: str, content: bytes, unzip: bool) -> None:
    """Code is unzipped, and a policy is kept as it is."""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Refusal(f"A file was altered on its way: it does not have the checksum {sha256[:12]}.")
    staged = PARTS / f"{sha256}.part"
    try:
        staged.mkdir()
        if unzip:
            zipfile.ZipFile(io.BytesIO(content)).extractall(staged)
        else:
            (staged / POLICY).write_bytes(content)
        files = [path for path in staged.rglob("*") if path.is_file()]
        checksums = {str(path.relative_to(staged)): zlib.crc32(path.read_bytes()) for path in files}
        write_file(staged / CHECKSUMS, json.dumps(checksums))
        shutil.rmtree(PARTS / sha256, ignore_errors=True)
        staged.rename(PARTS / sha256)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def damaged_files(sha256: str) -> list[str]:
    """The names of a part's files that are missing, or have changed since they came."""
    folder = PARTS / sha256
    try:
        checksums = json.loads((folder / CHECKSUMS).read_text())
    except (OSError, ValueError):
        return [str(folder)]
    return [name for name, checksum in checksums.items() if _crc32(folder / name) != checksum]


def _crc32(path: Path) -> int | None:
    try:
        return zlib.crc32(path.read_bytes())
    except OSError:
        return None
