"""Writes files without losing any, and checks beforehand that they can be written."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import CoveyError


def write_atomically(path: Path, content: bytes) -> None:
    """The file is either whole or as it was before. Any folders above it are made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        staged.unlink(missing_ok=True)


def check_folder(path: Path) -> None:
    if not path.is_dir():
        raise CoveyError(f"{path} is a file. Name its folder." if path.exists() else f"There is no folder {path}.")


def check_new_folder(path: Path, cure: str) -> None:
    """Refuse a folder that holds anything, or that cannot be made. `cure` tells the user what to do instead."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise CoveyError(f"{path} already exists, and Covey will not write over it. {cure}")
    _check_parent_takes_files(path)


def check_writable(path: Path, replace: bool, sources: Iterable[Path] = ()) -> None:
    """Find out before any long work whether a file may be written. None of `sources` may be replaced."""
    if path.is_dir():
        raise CoveyError(f"{path} is a folder. Name the file to write.")
    if path.exists() and any(path.samefile(source) for source in sources if source.exists()):
        raise CoveyError(f"{path} is this command's input, so Covey will not replace it. Choose another name.")
    if path.exists() and not replace:
        raise CoveyError(f"{path} already exists. Choose another name, or add --force to replace it.")
    _check_parent_takes_files(path)


def _check_parent_takes_files(path: Path) -> None:
    nearest = path if path.is_dir() else next((parent for parent in path.parents if parent.exists()), Path())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = f"takes no new file ({error.strerror})" if nearest.is_dir() else "is not a folder"
        raise CoveyError(f"{path} cannot be written: {nearest} {cause}. Choose another place.") from None


def clear_for_socket(path: Path) -> None:
    """Remove a socket that an earlier process left, and never any other file."""
    if path.exists() and not path.is_socket():
        raise CoveyError(f"{path} is not a socket, and Covey will not write over it. Choose another path.")
    if not path.parent.is_dir():
        raise CoveyError(f"The socket {path} cannot be made: there is no folder {path.parent}.")
    path.unlink(missing_ok=True)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "covey" / name
