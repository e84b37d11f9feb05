"""The `.covey` file: a zip of a manifest, ONNX stages and test vectors. docs/formats.md describes it."""

import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from ..errors import CoveyError, unknown
from ..files.versions import decode_versioned
from .manifest import Manifest as Manifest
from .manifest import Precision as Precision

FORMAT = 1
MAX_BYTES = 512 << 20
"""The most that a policy may take, packed or unpacked."""
SHIPPED = Path(__file__).parents[1] / "policies"


class Vector(Struct, frozen=True):
    """One agent's tick, as little-endian arrays. A group's vectors follow on from a zero GRU state."""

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
    vectors: list[list[Vector]]
    content: bytes


def pack(manifest: Manifest, stages: list[list[bytes]], vectors: list[list[Vector]]) -> PolicyFile:
    members = {_stage(group, n): model for group, models in enumerate(stages) for n, model in enumerate(models)}
    members["vectors.msgpack"] = msgspec.msgpack.encode(vectors)
    checksums = {name: _sha256(member) for name, member in members.items()}
    text = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(manifest, checksums=checksums)))
    members = {"manifest.json": text, "manifest.sha256": _sha256(text).encode(), **members}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, compresslevel=1)
    return unpack(content.getvalue(), "The new policy")


def locate(policy: str | Path, others: Iterable[str] = ()) -> Path:
    """A path, or a shipped policy's name. `others` are further names that the user may have meant."""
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
    if (size := path.stat().st_size) > MAX_BYTES:
        raise CoveyError(f"{path} has {size >> 20} MB, and a policy may have {MAX_BYTES >> 20} MB at most.")
    return unpack(path.read_bytes(), path)


def unpack(content: bytes, name: object) -> PolicyFile:
    def damaged(how: str) -> CoveyError:
        return CoveyError(f"{name} {how}. Copy it again, or make it again with `covey export`.")

    if is_safetensors(content):
        raise CoveyError(f"{name} is a checkpoint, not a policy file. `covey export` makes a policy of it.")
    if not content.startswith(b"PK"):
        raise damaged("is not a Covey policy file" if content else "is empty")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "manifest.json" not in archive.namelist():
                raise CoveyError(f"{name} is not a Covey policy file. If it is a checkpoint, `covey export` makes one.")
            if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
                raise CoveyError(
                    f"{name} unpacks to {size >> 20} MB, and a policy may have {MAX_BYTES >> 20} MB at most."
                )

            def whole(member: str) -> bytes:
                with archive.open(member) as file:  # read(n) never unpacks more than the size that was checked
                    return file.read(archive.getinfo(member).file_size)

            def checked(member: str, checksum: str) -> bytes:
                if _sha256(found := whole(member)) != checksum:
                    raise damaged(f"was altered: {member} does not match its checksum")
                return found

            manifest = decode_versioned(whole("manifest.json"), Manifest, FORMAT, name)
            identity = _sha256(checked("manifest.json", whole("manifest.sha256").decode()))[:16]
            members = {member: checked(member, checksum) for member, checksum in manifest.checksums.items()}
        groups, count = range(len(manifest.world.groups)), len(manifest.messages) + 1
        stages = [[members[_stage(group, n)] for n in range(count)] for group in groups]
        vectors = msgspec.msgpack.decode(members["vectors.msgpack"], type=list[list[Vector]])
    except KeyError as error:
        raise damaged(f"was altered: a part is missing ({error.args[0]})") from None
    except msgspec.DecodeError as error:
        raise damaged(f"was altered: {error}") from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError, OverflowError):
        raise damaged("is cut off or damaged") from None
    if len(vectors) != len(stages) or not all(vectors):
        raise damaged("was altered: a group has no test vectors")
    return PolicyFile(identity, manifest, stages, vectors, content)


def is_safetensors(start: bytes) -> bool:
    """Such a file begins with the length of its JSON header."""
    return start[4:10] == b'\0\0\0\0{"'


def _stage(group: int, number: int) -> str:
    return f"stages/{group}/{number}.onnx"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
