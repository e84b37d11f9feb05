"""The libraries that a vehicle gets, each pinned to one version, and their wheels."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from ..onboard.errors import CoveyError
from ..onboard.files.writing import cache_folder
from .installer.system import failure_cause
from .targets import OLDEST_GLIBC, Platform, all_platforms

PINS = {
    "cffi": "2.1.1",
    "cryptography": "51.0.1",
    "fastcrc": "0.5.0",
    "llvmlite": "0.50.0",
    "lz4": "4.4.5",
    "mcap": "1.7.0",
    "msgspec": "0.23.0",
    "numpy": "2.5.5",
    "onnxruntime": "1.32.0",
    "pymap3d": "3.2.0",
    "pymavlink": "2.4.50",
    "pyserial": "3.5",
    "pyzmq": "27.3.0",
    "tomli": "2.5.0",
    "typing_extensions": "4.16.0",
    "zstandard": "0.26.0",
}
"""All that `onboard` imports, directly or not, at the versions of requirements.lock. Each name is as in its wheel's."""
OLDER_PYTHON_PINS = {
    "3.10": {"numpy": "2.2.6", "onnxruntime": "1.23.2", "zstandard": "0.25.0"},
    "3.11": {"numpy": "2.4.6"},
}
"""The last versions that have wheels for these versions of Python."""
JETPACK_PINS = {
    6: {"cuda_bindings": "12.8.0", "numpy": "1.26.4"},  # JetPack 6's own Python packages are built for numpy 1.
    7: {"cuda_bindings": "13.5.1", "cuda_pathfinder": "1.10.2"},
}
"""TensorRT itself comes with JetPack."""


def pins(platform: Platform) -> dict[str, str]:
    versions = PINS | OLDER_PYTHON_PINS.get(platform.python, {})
    if platform.jetpack:
        versions |= JETPACK_PINS[platform.jetpack]
    return versions


def wheel_versions(file_names: Iterable[str]) -> dict[str, str]:
    """A wheel's file name begins with its library's name and version."""
    fields = [file_name.split("-") for file_name in file_names]
    return {name.lower(): version for name, version, *_ in fields}


def dependencies_id(platform: Platform, versions: dict[str, str]) -> str:
    """The dependencies' share of a release's id.

    For the pinned versions it covers the pins of every platform, so that a fleet of mixed boards has one id. A payload
    that another Covey packed may have other versions, and then gets another id.
    """
    tables = [pins(each) for each in all_platforms()] if versions == pins(platform) else [versions]
    return _digest([_requirements(table) for table in tables])


def fetch_wheels(platform: Platform, at_hand: Collection[str] = ()) -> list[Path]:
    """Those of all libraries but the ones `at_hand`. They are downloaded once, and after that come from the cache."""
    requirements = _requirements({name: version for name, version in pins(platform).items() if name not in at_hand})
    if not requirements:
        return []
    folder = cache_folder("wheels") / f"{platform.machine}-{platform.python}-{_digest(requirements)}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            downloaded = Path(scratch, "wheels")
            _download(platform, requirements, downloaded)
            if not folder.is_dir():  # Another command may have been quicker.
                downloaded.rename(folder)
    return sorted(folder.glob("*.whl"))


def _download(platform: Platform, requirements: list[str], folder: Path) -> None:
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, OLDEST_GLIBC[1] + 1))]
    command = [sys.executable, "-m", "pip", "download", f"--dest={folder}", "--retries=1"]
    command += ["--no-deps", "--only-binary=:all:", f"--python-version={platform.python}"]
    command += [f"--platform={tag}_{platform.machine}" for tag in tags]
    process = subprocess.run([*command, *requirements], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if process.returncode:
        raise CoveyError(
            f"The wheels for {platform} could not be fetched ({failure_cause(process)}). "
            "Run `deploy pack` where there is internet, and give its file to --payload."
        )


def _requirements(versions: dict[str, str]) -> list[str]:
    return sorted(f"{name}=={version}" for name, version in versions.items())


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
