"""The errors that a user is meant to read."""

import json
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote, urlsplit

MOST_LISTED = 30
EXTRAS = {
    "train": ("torch", "onnx", "onnxscript", "safetensors", "tensorboardX", "torchjd", "matplotlib"),
    "ray": ("ray",),
    "pursuit": ("magent2",),
    "pettingzoo": ("gymnasium",),
    "vmas": ("vmas", "torch", "gymnasium"),
    "gym": ("gymnasium", "Box2D", "mujoco"),
}
"""The modules that each of the package's extras brings."""


class CoveyError(Exception):
    """A mistake or fault whose message names the cause and the cure. Commands print it without a traceback."""


class NotFinite(CoveyError):
    """An observation or a result holds NaN or infinity. The pilot's state is untouched, and the UAV should hold."""


def unknown(kind: str, name: str, known: Iterable[str]) -> CoveyError:
    """The error for a name that is not among `known`. It suggests the nearest one, if any is near."""
    names = sorted(set(known))
    # Dashes are left out, or every flag would be near every other.
    by_letters = {each.lower().lstrip("-"): each for each in names}
    nearest = get_close_matches(name.lower().lstrip("-"), by_letters, n=1)
    if nearest:
        cure = f"Did you mean {by_letters[nearest[0]]!r}?"
    elif len(names) <= MOST_LISTED:
        cure = f"Choose from: {', '.join(names)}."
    else:
        cure = "See --help."
    return CoveyError(f"Unknown {kind} {name!r}. {cure}")


def require(*extras: str) -> None:
    """Refuse to go on unless these extras of the package are installed."""
    missing = [module for extra in extras for module in EXTRAS[extra] if not find_spec(module)]
    if missing:
        raise CoveyError(f"This needs {', '.join(missing)}. To install that, run: {install_command(*extras)}")


def install_command(*extras: str) -> str:
    """The pip command for this Python and this Covey's source. By its name alone, pip would find another package."""
    origin = _install_origin()
    url = urlsplit(origin["url"])
    wanted = f"[{','.join(extras)}]"
    command = [sys.executable, "-m", "pip", "install"]
    if vcs := origin.get("vcs_info"):
        repository = origin["url"].replace("file:///", "file://localhost/")  # pip 23 refuses a URL with no host here
        command.append(f"covey{wanted} @ {vcs['vcs']}+{repository}@{vcs['commit_id']}")
    elif url.scheme in ("", "file"):
        if origin.get("dir_info", {}).get("editable"):
            command.append("--editable")
        command.append(unquote(url.path) + wanted)
    else:
        command.append(f"covey{wanted} @ {origin['url']}")
    return shlex.join(command)


def _install_origin() -> Any:
    """Where pip took Covey from, as PEP 610 records it."""
    from importlib import metadata

    for distribution in metadata.distributions(name="covey"):
        if text := distribution.read_text("direct_url.json"):
            return json.loads(text)
    return {"url": "PATH/TO/covey"}
