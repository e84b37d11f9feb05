"""The contract of a transport, which carries bytes between the members of a swarm."""

from typing import Protocol


class Transport(Protocol):
    """A frame arrives whole or not at all. In real time a transport may lose, repeat and reorder frames.

    Lockstep has no deadlines, so there a transport must deliver every frame, and may block until it can.
    """

    def send(self, peer: int, frame: bytes) -> bool:
        """Send a frame to the member with this agent number. Returns False if the frame could not be taken."""

    def receive(self, timeout_s: float | None) -> bytes | None:
        """Return the next frame from any peer, or None if none comes in time. A timeout of None waits for ever."""
