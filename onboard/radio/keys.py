"""The X25519 keys that protect a swarm's links. Each is 40 characters of Z85 text, as ZeroMQ's CURVE writes them."""

import os
import struct
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import zmq
import zmq.utils.z85

from ..errors import CoveyError
from .local_address import ipc_path, is_local

if TYPE_CHECKING:  # the ground station reads its key here, and an order must not wait for numpy
    from ..node.swarm_file import Member, Swarm

KEY_BYTES = 32


class KeyPair(NamedTuple):
    public: bytes
    secret: bytes


def make_key(path: Path) -> str:
    """Write a new secret key that only its owner can read, and return the public one."""
    public, secret = zmq.curve_keypair()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise CoveyError(f"{path} already exists, and Covey will not write over a key. Choose another name.") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(secret + b"\n")
    return public.decode()


def own_keys(swarm: "Swarm", own: "Member", key_file: Path | None) -> KeyPair | None:
    """The keys of a member or of the bridge, or None for a swarm that stays on this host and lists no keys."""
    is_on_this_host = not swarm.transport and all(is_local(each.address) for each in swarm.everyone)
    if is_on_this_host and not swarm.ground_station_key and not any(each.key for each in swarm.everyone):
        if key_file:
            raise CoveyError(f"The swarm file lists no public keys, so {key_file} would go unused. Add them.")
        return None

    # A bridge at an ipc:// address is guarded by its folder's permissions, and needs no key.
    bridge_needs_key = swarm.bridge and (swarm.bridge.key or not ipc_path(swarm.bridge.address))
    owners = swarm.everyone if bridge_needs_key else swarm.members
    for owner in sorted(owners, key=lambda each: is_local(each.address)):
        if not _is_key(owner.key or ""):
            raise CoveyError(
                f"{_name(swarm, owner)} has no valid public key. A swarm that reaches beyond this host needs one for "
                "the bridge and for each member: `covey keygen FILE` makes a pair."
            )
    if swarm.ground_station_key is not None and not _is_key(swarm.ground_station_key):
        raise CoveyError("ground_station_key is no valid public key. `covey keygen FILE` prints one.")
    public_keys = [owner.key for owner in owners] + [swarm.ground_station_key]
    if len(set(public_keys)) < len(public_keys):
        raise CoveyError(
            "The swarm file has one public key twice. Give each its own: `covey keygen FILE` makes a pair."
        )
    if own not in owners:
        return None
    if key_file is None:
        raise CoveyError("This swarm's links are encrypted. Give the secret key's file with --key.")
    keys = read_key_pair(key_file)
    if keys.public.decode() != own.key:
        raise CoveyError(f"{key_file} is not the secret key of {_name(swarm, own)}. Give that member's own key.")
    return keys


def read_key_pair(key_file: Path) -> KeyPair:
    text = key_file.read_text("utf-8-sig", "replace").strip()
    if not _is_key(text):
        raise CoveyError(f"{key_file} is cut off, or is no key: `covey keygen` writes 40 characters. Copy it again.")
    secret = text.encode()
    return KeyPair(zmq.curve_public(secret), secret)


def raw_key(text: str | bytes) -> bytes:
    """A key's 32 bytes."""
    raw: bytes = zmq.utils.z85.decode(text)
    return raw


def _name(swarm: "Swarm", owner: "Member") -> str:
    return owner.address or f"Agent {swarm.members.index(owner)}"


def _is_key(text: str) -> bool:
    try:
        return len(raw_key(text)) == KEY_BYTES
    except (ValueError, KeyError, struct.error):
        return False
