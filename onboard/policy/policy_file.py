"""The `.covey` file: a zip of a manifest, ONNX stages and test vectors. docs/formats.md describes it."""

import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from ..errors import CoveyError, unknown
from ..files.versions import decode_versioned
from .manifest import FORMAT, Manifest
from .manifest_check import check_manifest
from .version1 import ManifestV1, migrate

MAX_BYTES = 512 << 20
"""The most that a policy may take, packed or unpacked."""
SHIPPED = Path(__file__).parents[1] / "policies"

MANIFEST = "manifest.json"
MANIFEST_CHECKSUM = "manifest.sha256"
VECTORS = "vectors.msgpack"
ID_DIGITS = 16

_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError, OverflowError


class TestVector(Struct, frozen=True):
    """One agent's tick, as little-endian arrays. A group's vectors follow on from a recurrent state of zeros."""

    observation: bytes
    heard: list[list[tuple[int, bytes]]]
    """For each exchange, each neighbour's group and message."""
    scores: bytes


@dataclass(frozen=True)
class PolicyFile:
    id: str
    manifest: Manifest
    stages: list[list[bytes]]
    """For each group, its ONNX models in the order in which they run."""
    vectors: list[list[TestVector]]
    content: bytes


class _Version(Struct):
    format: int


def pack(manifest: Manifest, stages: list[list[bytes]], vectors: list[list[TestVector]]) -> PolicyFile:
    members: dict[str, bytes] = {}
    for group, models in enumerate(stages):
        members |= {_stage_member(group, number): model for number, model in enumerate(models)}
    members[VECTORS] = msgspec.msgpack.encode(vectors)
    checksums = {name: _sha256(member) for name, member in members.items()}
    text = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(manifest, checksums=checksums)))
    members = {MANIFEST: text, MANIFEST_CHECKSUM: _sha256(text).encode(), **members}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, compresslevel=1)
    return unpack(content.getvalue(), "The new policy")


def locate(policy: str | Path, others: Iterable[str] = ()) -> Path:
    """`policy` is a path, or a shipped policy's name. `others` are further names that the user may have meant."""
    shipped = {file.stem: file for file in SHIPPED.glob("*.covey")}
    path = Path(policy)
    if isinstance(policy, str) and policy in shipped and not path.is_file():
        return shipped[policy]
    if path.is_dir():
        raise CoveyError(f"{path} is a folder, not a policy file. If it is a run, `covey export` makes a policy of it.")
    if not path.exists() and str(policy) == path.stem:
        raise unknown("policy", path.stem, [*shipped, *others, *(file.name for file in Path().glob("*.covey"))])
    if not path.is_file():
        raise CoveyError(
            f"There is no policy file {path}. Check the path, or name a shipped one: {', '.join(shipped)}."
        )
    return path


def read(policy: str | Path) -> PolicyFile:
    path = locate(policy)
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise CoveyError(f"{path} has {size >> 20} MB, and a policy may have {MAX_BYTES >> 20} MB at most.")
    return unpack(path.read_bytes(), path)


def unpack(content: bytes, name: object) -> PolicyFile:
    """Open a policy of any format version. `name` is what error messages call it."""
    if is_safetensors(content):
        raise CoveyError(f"{name} is a checkpoint, not a policy file. `covey export` makes a policy of it.")
    if not content.startswith(b"PK"):
        raise _damaged(name, "is not a Covey policy file" if content else "is empty")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read_archive(archive, content, name)
    except KeyError as error:
        raise _damaged(name, f"was altered: a part is missing ({error.args[0]})") from None
    except msgspec.DecodeError as error:
        raise _damaged(name, f"was altered: {error}") from None
    except _ZIP_ERRORS:
        raise _damaged(name, "is cut off or damaged") from None


def is_safetensors(start: bytes) -> bool:
    """A safetensors file begins with the length of its JSON header."""
    return start[4:10] == b'\0\0\0\0{"'


def _read_archive(archive: zipfile.ZipFile, content: bytes, name: object) -> PolicyFile:
    if MANIFEST not in archive.namelist():
        raise CoveyError(f"{name} is not a Covey policy file. If it is a checkpoint, `covey export` makes one.")
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise CoveyError(f"{name} unpacks to {size >> 20} MB, and a policy may have {MAX_BYTES >> 20} MB at most.")

    def read_checked(member: str, checksum: str) -> bytes:
        found = _read_member(archive, member)
        if _sha256(found) != checksum:
            raise _damaged(name, f"was altered: {member} does not match its checksum")
        return found

    version = decode_versioned(_read_member(archive, MANIFEST), _Version, FORMAT, name).format
    text = read_checked(MANIFEST, _read_member(archive, MANIFEST_CHECKSUM).decode())
    stored: Manifest | ManifestV1
    with _blamed_on_manifest(name):
        stored = msgspec.json.decode(text, type=ManifestV1 if version == 1 else Manifest)
    members = {member: read_checked(member, checksum) for member, checksum in stored.checksums.items()}
    stages = [
        [members[_stage_member(group, number)] for number in range(stored.exchanges + 1)]
        for group in range(len(stored.world.groups))
    ]
    with _blamed_on_manifest(name):
        manifest = migrate(stored, stages) if isinstance(stored, ManifestV1) else stored
        check_manifest(manifest, stages)
    vectors = msgspec.msgpack.decode(members[VECTORS], type=list[list[TestVector]])
    if len(vectors) != len(stages) or not all(vectors):
        raise _damaged(name, "was altered: a group has no test vectors")
    return PolicyFile(_sha256(text)[:ID_DIGITS], manifest, stages, vectors, content)


def _read_member(archive: zipfile.ZipFile, member: str) -> bytes:
    with archive.open(member) as file:  # read(n) never unpacks more than the size that was checked
        return file.read(archive.getinfo(member).file_size)


@contextmanager
def _blamed_on_manifest(name: object) -> Iterator[None]:
    try:
        yield
    except CoveyError as error:
        raise CoveyError(f"{name} has a wrong manifest. {error} Make it again with `covey export`.") from None


def _damaged(name: object, how: str) -> CoveyError:
    return CoveyError(f"{name} {how}. Copy it again, or make it again with `covey export`.")


def _stage_member(group: int, number: int) -> str:
    return f"stages/{group}/{number}.onnx"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
