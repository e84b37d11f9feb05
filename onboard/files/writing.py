"""Writing files without losing any."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import CoveyError


def write_atomically(path: Path, content: bytes) -> None:
    """Makes any folders above it."""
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
    """An empty one counts as new."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise CoveyError(f"{path} already exists, and Covey will not write over it. {cure}")
    _check_place(path)


def check_writable(path: Path, replace: bool, sources: Iterable[Path] = ()) -> None:
    """Find out before any long work whether a file may be written. It never replaces one of `sources`."""
    if path.is_dir():
        raise CoveyError(f"{path} is a folder. Name the file to write.")
    if path.exists() and any(path.samefile(source) for source in sources if source.exists()):
        raise CoveyError(f"{path} is this command's input, so Covey will not replace it. Choose another name.")
    if path.exists() and not replace:
        raise CoveyError(f"{path} already exists. Choose another name, or add --force to replace it.")
    _check_place(path)


def _check_place(path: Path) -> None:
    nearest = next(place for place in (path, *path.parents) if place.exists() and (place != path or place.is_dir()))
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
