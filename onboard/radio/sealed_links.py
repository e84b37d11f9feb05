"""The links of a swarm that has keys. Each pair of members has keys of its own, so no member can pass for another."""

from collections.abc import Callable, Mapping

from ..node.vehicle import Health
from .drops import DropCause
from .identity import Identity
from .links import Links
from .secure_link import OwnKey, SecureLink
from .sizes import HINT_BYTES, SEAL_BYTES
from .transport import Transport


class SealedLinks(Links):
    overhead_bytes = SEAL_BYTES

    def __init__(self, transport: Transport, own: OwnKey, peer_keys: Mapping[int, bytes], health: Health) -> None:
        super().__init__(transport, own.identity, health)
        self.own = own
        self.peer_keys = peer_keys
        self.on_other_datagram: Callable[[bytes], DropCause | None] = lambda datagram: DropCause.UNAUTHENTIC
        """Gets each datagram that no member has sealed, and returns the cause if it drops that one too."""
        self._links = {peer: SecureLink(own, peer, key) for peer, key in peer_keys.items()}
        self._links_by_hint: dict[bytes, list[SecureLink]] = {}
        for peer, key in peer_keys.items():
            self._links_by_hint.setdefault(key[:HINT_BYTES], []).append(self._links[peer])

    def send(self, peer: int, frame: bytes) -> None:
        for datagram in self._links[peer].seal(frame):
            self.transmit(peer, datagram)

    def open(self, datagram: bytes) -> tuple[Identity, bytes] | None:
        candidates = self._links_by_hint.get(datagram[:HINT_BYTES], ())
        for link in candidates:
            frame, session, cause, replies = link.open(datagram)
            if cause is DropCause.UNAUTHENTIC:
                continue
            if cause:
                self._health.drop(cause.value)
            for reply in replies:
                self.transmit(link.peer, reply)
            return (session.sender, frame) if session and frame else None

        if cause := self.on_other_datagram(datagram):
            self._health.drop(cause.value)
            for link in candidates:
                for handshake in link.prompt():
                    self.transmit(link.peer, handshake)
        return None

    def loss(self, peer: int) -> float | None:
        session = self._links[peer].session
        return session.loss() if session else None
