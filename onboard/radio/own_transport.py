"""A radio of the user's own, in the place of UDP. examples/serial_radio.py is one."""

import contextlib
import importlib.util
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..errors import CoveyError
from .transport import DEFAULT_MTU_BYTES, OpenTransport, Transport


class OwnTransport(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The `[transport]` table, which puts the user's own radio in the place of UDP."""

    factory: Annotated[str, Meta(pattern=r"^(.*/)?\w+:\w+$")]
    """MODULE:FUNCTION. The module is one file, beside the swarm file or the fleet file."""
    mtu_bytes: Annotated[int, Meta(ge=100, le=8192)] = DEFAULT_MTU_BYTES
    """The longest datagram that the radio carries."""
    repeat_s: Annotated[float, Meta(ge=0.02, le=2)] = 0.2
    """How long the ground station waits before it repeats an order."""
    settings: dict[str, Any] = {}
    """The factory's keyword arguments."""

    @property
    def module_file(self) -> Path:
        return Path(self.factory.rpartition(":")[0] + ".py")

    @property
    def function(self) -> str:
        return self.factory.rpartition(":")[2]

    def in_folder(self, folder: Path) -> "OwnTransport":
        return msgspec.structs.replace(self, factory=str(folder / self.factory))


def open_own_transport(stack: contextlib.ExitStack, description: OwnTransport, agent: int) -> OpenTransport:
    """Import the user's module and call its factory. `agent` is GROUND_STATION on the workstation."""
    path = description.module_file
    if not path.is_file():
        raise CoveyError(f"[transport] names the module {path.stem}, and there is no file {path}.")
    try:
        transport = getattr(_import_file(path), description.function)(agent, **description.settings)
    except Exception as error:
        raise CoveyError(
            f"The transport {path.stem}:{description.function} could not be opened: {type(error).__name__}: {error}"
        ) from error
    if callable(close := getattr(transport, "close", None)):
        stack.callback(close)
    for method in "send", "receive":
        if not callable(getattr(transport, method, None)):
            raise CoveyError(
                f"What {path.stem}:{description.function} returned has no method {method}. A transport needs "
                "send(peer, datagram) and receive(timeout_s)."
            )
    return OpenTransport(_Lenient(transport), description.mtu_bytes)


def _import_file(path: Path) -> object:
    spec = importlib.util.spec_from_file_location(f"covey_transport_{path.stem}", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


class _Lenient(Transport):
    """Lets a user's `send` return nothing, and a user's `receive` return any kind of bytes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def send(self, peer: int, datagram: bytes) -> bool:
        return self._transport.send(peer, datagram) is not False

    def receive(self, timeout_s: float) -> bytes | None:
        datagram = self._transport.receive(timeout_s)
        return None if datagram is None else bytes(datagram)
