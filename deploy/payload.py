"""The offline payload: `onboard` as a wheel, its dependencies' wheels, and a policy."""

import base64
import hashlib
import io
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import msgspec

from .. import onboard
from ..onboard.errors import CoveyError
from ..onboard.files.versions import decode_versioned
from ..onboard.files.writing import cache_folder
from ..onboard.policy import policy_file
from ..onboard.policy.policy_file import PolicyFile
from .installer.releases import POLICY
from .targets import OLDEST_GLIBC, Platform

FORMAT = 1
INDEX = "payload.json"
MAX_BYTES = 1 << 30
OWN_WHEEL = "covey_onboard"


class _Index(msgspec.Struct):
    platform: Platform
    checksums: dict[str, str]
    format: int = FORMAT


@dataclass(frozen=True)
class Part:
    name: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")

    @property
    def installed_bytes(self) -> int:
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(self.content)).infolist())


@dataclass(frozen=True)
class Payload:
    platform: Platform
    wheels: list[Part]
    policy: PolicyFile

    @cached_property
    def parts(self) -> list[Part]:
        return [*self.wheels, Part(POLICY, self.policy.content)]

    def to_tar(self) -> bytes:
        index = _Index(self.platform, {part.name: part.sha256 for part in self.parts})
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for part in Part(INDEX, msgspec.json.encode(index)), *self.parts:
                member = tarfile.TarInfo(part.name)
                member.size = len(part.content)
                archive.addfile(member, io.BytesIO(part.content))
        return content.getvalue()


def pack(platform: Platform, policy: PolicyFile) -> Payload:
    """The dependencies are fetched once for each platform, and after that come from the cache."""
    return Payload(platform, [_own_wheel(), *_dependencies(platform)], policy)


def read_payload(path: Path) -> Payload:
    damaged = "Copy it again, or make it again with `deploy pack`."
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
            if sum(member.size for member in archive) > MAX_BYTES:
                raise CoveyError(f"{path} holds more than a payload may: {MAX_BYTES >> 20} MB.")
            members = {m.name: (archive.extractfile(m) or io.BytesIO()).read() for m in archive if m.isfile()}
        index = decode_versioned(members[INDEX], _Index, FORMAT, path)
        parts = {name: Part(name, members[name]) for name in [*index.checksums, POLICY]}
    except (tarfile.TarError, KeyError, msgspec.DecodeError):
        raise CoveyError(f"{path} is cut off, or is not a Covey payload. {damaged}") from None
    for name, part in parts.items():
        if part.sha256 != index.checksums.get(name):
            raise CoveyError(f"{path} was altered: {name} does not match its checksum. {damaged}")
    policy = policy_file.unpack(parts[POLICY].content, path)
    return Payload(index.platform, [part for part in parts.values() if part.is_wheel], policy)


def _own_wheel() -> Part:
    """The same code gives the same bytes."""
    room, release = Path(onboard.__file__).parent, f"{OWN_WHEEL}-{version('covey')}"
    files = {f"covey/onboard/{path.relative_to(room)}": path.read_bytes() for path in sorted(room.rglob("*.py"))}
    info = f"{release}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {OWN_WHEEL}\nVersion: {version('covey')}\n".encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: covey\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    digests = {name: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for name, data in files.items()}
    rows = [f"{name},sha256={digest.rstrip('=')},{len(files[name])}\n" for name, digest in digests.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(zipfile.ZipInfo(name), data)
    return Part(f"{release}-py3-none-any.whl", content.getvalue())


def _dependencies(platform: Platform) -> list[Part]:
    requirements = platform.requirements()
    key = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:8]
    folder = cache_folder("wheels") / f"{platform.machine}-{platform.python}-{key}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, OLDEST_GLIBC[1] + 1))]
        flags = ["--no-deps", "--only-binary=:all:", f"--python-version={platform.python}", "--retries=1"]
        flags += [f"--platform={tag}_{platform.machine}" for tag in tags]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            command = [sys.executable, "-m", "pip", "download", f"--dest={scratch}/wheels", *flags, *requirements]
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
            if done.returncode:
                raise CoveyError(
                    f"The wheels for {platform} could not be fetched ({done.stderr.strip().splitlines()[-1]}). "
                    "Run `deploy pack` where there is internet, and give its file to --payload."
                )
            if not folder.is_dir():
                Path(scratch, "wheels").rename(folder)
    return [Part(path.name, path.read_bytes()) for path in sorted(folder.glob("*.whl"))]
