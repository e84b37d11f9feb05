"""What a flash sends to a vehicle: Covey's onboard code, the wheels of its dependencies, and a policy.

`deploy pack` stores the wheels and the policy in a tar file, for flashing with no internet. The onboard code is always
that of the Covey which flashes, because that Covey also writes the node's swarm file and gives it orders.
"""

import hashlib
import io
import tarfile
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

from .. import onboard
from ..onboard.errors import CoveyError
from ..onboard.files.versions import decode_versioned
from ..onboard.files.writing import check_writable, write_atomically
from ..onboard.policy import policy_file
from ..onboard.policy.policy_file import PolicyFile
from .dependencies import dependencies_id, fetch_wheels, pins, wheel_versions
from .installer.parts import POLICY
from .targets import Platform

FORMAT = 2
INDEX = "payload.json"
MAX_BYTES = 1 << 30
DEFAULT_POLICY = "uav-mbs"
FORMAT_1_CODE = "covey_onboard-"
"""Begins the name of the wheel in which a payload of format 1 also stored the onboard code."""


class _Index(msgspec.Struct):
    platform: Platform
    checksums: dict[str, str]
    format: int = FORMAT


@dataclass(frozen=True)
class PayloadFile:
    name: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_code(self) -> bool:
        """Code is a zip file, which the vehicle unpacks onto its Python's path."""
        return self.name != POLICY

    @property
    def installed_bytes(self) -> int:
        if not self.is_code:
            return len(self.content)
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(self.content)).infolist())


@dataclass(frozen=True)
class Payload:
    platform: Platform
    wheels: list[PayloadFile]
    policy: PolicyFile

    @cached_property
    def policy_file(self) -> PayloadFile:
        return PayloadFile(POLICY, self.policy.content)

    @property
    def code_files(self) -> list[PayloadFile]:
        return [onboard_code(), *self.wheels]

    @property
    def files(self) -> list[PayloadFile]:
        return [*self.code_files, self.policy_file]

    @property
    def versions(self) -> dict[str, str]:
        return wheel_versions(wheel.name for wheel in self.wheels)

    @property
    def dependencies_id(self) -> str:
        return dependencies_id(self.platform, self.versions)


def build_payload(platform: Platform, policy: PolicyFile) -> Payload:
    return Payload(platform, _fetch(platform), policy)


def _fetch(platform: Platform, at_hand: Collection[str] = ()) -> list[PayloadFile]:
    return [PayloadFile(path.name, path.read_bytes()) for path in fetch_wheels(platform, at_hand)]


@cache
def onboard_code() -> PayloadFile:
    """Every file of `covey.onboard` but its shipped policies, as a zip file. The same files give the same bytes."""
    package = Path(onboard.__file__).parent
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(package.rglob("*")):
            if path.is_file() and path.suffix not in (".covey", ".pyc") and not _is_scratch(path):
                undated = zipfile.ZipInfo(f"covey/onboard/{path.relative_to(package)}")
                archive.writestr(undated, path.read_bytes())
    return PayloadFile("covey_onboard.zip", content.getvalue())


def _is_scratch(path: Path) -> bool:
    """Whether Python or an editor has left this file, which must not change a release's id."""
    return path.parent.name == "__pycache__" or path.name.startswith(".") or path.name.endswith("~")


def pack(platform: Platform, policy: str | Path | None, out: Path, force: bool = False) -> Payload:
    """Write a payload's tar file."""
    source = policy_file.locate(policy or DEFAULT_POLICY)
    checked_policy = policy_file.read(source)
    check_writable(out, force, [source])
    payload = build_payload(platform, checked_policy)

    files = [*payload.wheels, payload.policy_file]
    index = _Index(platform, {file.name: file.sha256 for file in files})
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for file in PayloadFile(INDEX, msgspec.json.encode(index)), *files:
            member = tarfile.TarInfo(file.name)
            member.size = len(file.content)
            archive.addfile(member, io.BytesIO(file.content))
    write_atomically(out, content.getvalue())
    return payload


def read_payload(path: Path) -> Payload:
    cure = "Copy it again, or make it again with `deploy pack`."
    try:
        members = _read_tar(path)
        index = decode_versioned(members[INDEX], _Index, FORMAT, path)
        files = {name: PayloadFile(name, members[name]) for name in [*index.checksums, POLICY]}
    except (tarfile.TarError, KeyError, msgspec.DecodeError):
        raise CoveyError(f"{path} is cut off, or is not a Covey payload. {cure}") from None
    for name, file in files.items():
        if file.sha256 != index.checksums.get(name):
            raise CoveyError(f"{path} was altered: {name} does not match its checksum. {cure}")

    wheels = [file for name, file in files.items() if name.endswith(".whl") and not name.startswith(FORMAT_1_CODE)]
    policy = policy_file.unpack(files[POLICY].content, path)
    at_hand = wheel_versions(wheel.name for wheel in wheels)
    try:  # An older Covey needed fewer libraries.
        return Payload(index.platform, [*wheels, *_fetch(index.platform, at_hand)], policy)
    except CoveyError:
        missing = ", ".join(sorted(pins(index.platform).keys() - at_hand.keys()))
        raise CoveyError(
            f"{path} lacks {missing}, which this Covey needs and cannot fetch. Run `deploy pack` again where there is "
            "internet."
        ) from None


def _read_tar(path: Path) -> dict[str, bytes]:
    with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
        if sum(member.size for member in archive) > MAX_BYTES:
            raise CoveyError(f"{path} holds more than a payload may: {MAX_BYTES >> 20} MB.")
        members = {}
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                members[member.name] = content.read()
        return members
