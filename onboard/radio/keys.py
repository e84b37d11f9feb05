"""The CURVE keys that protect a swarm's links. Each is 40 characters of Z85 text."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import zmq
import zmq.utils.z85

from ..errors import CoveyError
from ..node.swarm_file import Member

KEY_BYTES = 32


class KeyPair(NamedTuple):
    public: bytes
    secret: bytes


class AllowList:
    """Tells pyzmq's authenticator to admit the members' keys, and no other."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._keys = {member.key.encode() for member in members if member.key}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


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


def check_public_keys(members: Iterable[Member]) -> None:
    for member in members:
        if not _is_key(member.key or ""):
            raise CoveyError(
                f"{member.address} has no valid public key. A swarm that reaches beyond this host needs one for the "
                "bridge and for each member: `covey keygen FILE` makes a pair."
            )


def read_key_pair(key_file: Path, owner: Member) -> KeyPair:
    """Read a secret key, and check that it belongs to this member."""
    text = key_file.read_text("utf-8-sig", "replace").strip()
    if not _is_key(text):
        raise CoveyError(f"{key_file} is cut off, or is no key: `covey keygen` writes 40 characters. Copy it again.")
    secret = text.encode()
    public = zmq.curve_public(secret)
    if public.decode() != owner.key:
        raise CoveyError(f"{key_file} is not the secret key of {owner.address}. Give that member's own key.")
    return KeyPair(public, secret)


def _is_key(text: str) -> bool:
    try:
        return len(zmq.utils.z85.decode(text)) == KEY_BYTES
    except (ValueError, KeyError, struct.error):
        return False
