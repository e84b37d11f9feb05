"""One session between two peers: their datagrams, each encrypted, authenticated and opened at most once.

All cryptography is the `cryptography` package's: X25519, HKDF-SHA256 and ChaCha20-Poly1305.
"""

import time
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .drops import DropCause
from .identity import Identity
from .sizes import HEADER_BYTES, HINT_BYTES

WINDOW_DATAGRAMS = 1024
"""A datagram is still opened if up to this many later ones have overtaken it."""
LOSS_DATAGRAMS = 200
"""A link's loss is measured over this many of the peer's last datagrams."""
LAST_COUNT = (1 << 32) - 1
_NONCE_PADDING = bytes(12 - HEADER_BYTES)
_WINDOW_BITS = (1 << WINDOW_DATAGRAMS) - 1


class SessionEnd(NamedTuple):
    """One side's part in a session."""

    public_key: bytes
    challenge: bytes
    """Random bytes that this side has used in no other session."""
    identity: Identity

    def to_bytes(self) -> bytes:
        return self.public_key + self.challenge + self.identity.to_bytes()


def derive_cipher(shared_secret: bytes, purpose: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(HKDF(SHA256(), 32, salt=None, info=b"covey radio 1 " + purpose).derive(shared_secret))


class Session:
    """Each direction has a key of its own, made from both sides' challenges, and counts its datagrams from 1.

    That count is the nonce. A restart brings new challenges and so new keys, so no nonce repeats under a key, and
    nothing from before the restart can be opened.
    """

    def __init__(self, shared_secret: bytes, own: SessionEnd, peer: SessionEnd, sender: Identity) -> None:
        self.own_challenge = own.challenge
        self.peer_challenge = peer.challenge
        self.sender = sender
        """Who the peer is."""
        self.began_s = time.monotonic()
        self.is_confirmed = False
        """Whether the peer is known to have this session too."""
        self._hint = own.public_key[:HINT_BYTES]
        self._sealing = derive_cipher(shared_secret, b"session " + own.to_bytes() + peer.to_bytes())
        self._opening = derive_cipher(shared_secret, b"session " + peer.to_bytes() + own.to_bytes())
        self._sent = 0
        self._highest_count = 0
        self._opened = 0
        """Bit n is set if the datagram with the count `_highest_count - n` has been opened."""

    @property
    def is_used_up(self) -> bool:
        return self._sent >= LAST_COUNT

    def seal(self, frame: bytes) -> bytes:
        self._sent += 1
        header = self._hint + self._sent.to_bytes(HEADER_BYTES - HINT_BYTES, "little")
        return header + self._sealing.encrypt(header + _NONCE_PADDING, frame, None)

    def open(self, datagram: bytes) -> bytes | DropCause:
        header = datagram[:HEADER_BYTES]
        try:
            frame = self._opening.decrypt(header + _NONCE_PADDING, datagram[HEADER_BYTES:], None)
        except InvalidTag:
            return DropCause.UNAUTHENTIC
        count = int.from_bytes(header[HINT_BYTES:], "little")
        behind = self._highest_count - count
        if behind < 0:
            self._opened = (self._opened << min(-behind, WINDOW_DATAGRAMS) | 1) & _WINDOW_BITS
            self._highest_count = count
        elif behind >= WINDOW_DATAGRAMS or self._opened >> behind & 1:
            return DropCause.REPLAYED
        else:
            self._opened |= 1 << behind
        self.is_confirmed = True
        return frame

    def loss(self) -> float | None:
        """The share of the peer's last datagrams that never came, from the gaps in their counts."""
        span = min(self._highest_count, LOSS_DATAGRAMS)
        if not span:
            return None
        return 1 - (self._opened & ((1 << span) - 1)).bit_count() / span
