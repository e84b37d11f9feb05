"""What a node says of itself, and so what its peers know of each frame's sender."""

import hashlib
import struct
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from ..node.swarm_file import Swarm

_LAYOUT = struct.Struct("<HII8s")
IDENTITY_BYTES = _LAYOUT.size
NO_POLICY = "0" * 16


class Identity(Struct, frozen=True, gc=False):
    agent: int
    boot: int
    """A random number that a node draws as it starts."""
    fingerprint: int = 0
    """See `swarm_fingerprint`."""
    policy: str = NO_POLICY
    """The id of the node's policy."""

    def to_bytes(self) -> bytes:
        return _LAYOUT.pack(self.agent, self.boot, self.fingerprint, bytes.fromhex(self.policy))

    @staticmethod
    def from_bytes(content: bytes) -> "Identity":
        agent, boot, fingerprint, policy = _LAYOUT.unpack(content)
        return Identity(agent, boot, fingerprint, policy.hex())


def swarm_fingerprint(swarm: "Swarm") -> int:
    """A hash of what gives agent numbers, ticks and positions their meaning: the members, the rate and the map.

    The policy, the back end and the paths may differ between the members of one swarm. A member is known by its key,
    if it has one, so that its address may change.
    """
    members = [(member.key or member.address, member.group) for member in swarm.members]
    description = msgspec.json.encode([members, float(swarm.rate_hz or 0), swarm.map], order="sorted")
    return int.from_bytes(hashlib.sha256(description).digest()[:4], "big")
