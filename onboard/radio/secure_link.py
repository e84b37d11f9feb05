"""The link to one peer: the handshake that begins a session, and the sealing of frames in it. It does no I/O.

    A ── REQUEST  A's challenge ───────────────▶ B    B changes nothing, since this may be a replay
    A ◀─ REPLY    B's challenge, and A's echoed ─ B    A begins the session
    A ── CONFIRM  A's challenge, and B's echoed ▶ B    B begins the session

A side begins a session only on the echo of its present challenge, and then draws another. So a handshake that is
replayed begins none, and no clock has to be right. Either side may start, or both at once.
"""

import math
import os
import struct
import time
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec.structs import replace

from ..errors import CoveyError
from .drops import DropCause
from .identity import IDENTITY_BYTES, Identity
from .session import Session, SessionEnd, derive_cipher
from .sizes import HEADER_BYTES, HINT_BYTES, SEAL_BYTES, TAG_BYTES

CHALLENGE_BYTES = 16
NONCE_BYTES = 12
CHALLENGE_LIFE_S = 5.0
"""A challenge is given out for this long, and its echo is taken for twice as long."""
RETRY_S = 0.015
"""The least time between two attempts at a handshake."""
PROMPTED_RETRY_S = 0.1
"""The same for attempts that a datagram has prompted, which anyone can send."""
UNCONFIRMED_S = 0.2
"""A session that the peer has not confirmed for this long may never be, so a new one is asked for as well."""
WAITING_FRAMES = 16
WAITING_S = 0.25
"""Frames wait this long for a session, and are then worth nothing."""

_HANDSHAKE_COUNT = bytes(HEADER_BYTES - HINT_BYTES)
_HANDSHAKE = struct.Struct(f"<B{CHALLENGE_BYTES}s{CHALLENGE_BYTES}s{IDENTITY_BYTES}s")
HANDSHAKE_BYTES = HEADER_BYTES + NONCE_BYTES + _HANDSHAKE.size + TAG_BYTES


class _Step(IntEnum):
    REQUEST = 1
    REPLY = 2
    CONFIRM = 3


class Opened(NamedTuple):
    """What came of one datagram. A handshake has neither a frame nor a cause."""

    frame: bytes = b""
    session: Session | None = None
    cause: DropCause | None = None
    replies: Sequence[bytes] = ()
    """Datagrams to send back."""


class OwnKey:
    """A node's or the ground station's X25519 key, and what it says of itself in a handshake."""

    def __init__(self, secret_key: bytes, identity: Identity) -> None:
        self.identity = identity
        self._key = X25519PrivateKey.from_private_bytes(secret_key)
        self.public_key = self._key.public_key().public_bytes_raw()

    def shared_secret(self, peer_key: bytes) -> bytes:
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(peer_key))
        except ValueError:
            raise CoveyError("A public key is not one that `covey keygen` printed. Copy it again.") from None


class SecureLink:
    def __init__(
        self, own: OwnKey, peer: int, peer_key: bytes, kept_sessions: int = 1, session_life_s: float = math.inf
    ) -> None:
        """`peer` is the number under which this side lists `peer_key`. It counts, whatever the peer calls itself."""
        self.peer = peer
        self._own = own
        self._peer_key = peer_key
        self._session_life_s = session_life_s
        self._secret = own.shared_secret(peer_key)
        self._handshake_sealing = derive_cipher(self._secret, b"handshake " + own.public_key + peer_key)
        self._handshake_opening = derive_cipher(self._secret, b"handshake " + peer_key + own.public_key)
        self._sessions: deque[Session] = deque(maxlen=kept_sessions)
        """The newest first."""
        self._waiting: dict[bytes, float] = {}
        """The frames that have no session yet, and since when."""
        self._attempted_s = -math.inf
        self._draw_challenge()

    @property
    def session(self) -> Session | None:
        return self._sessions[0] if self._sessions else None

    def seal(self, frame: bytes) -> list[bytes]:
        """The datagrams to send for a frame. Until the peer has confirmed a session, they include a handshake."""
        session = self.session
        if session is None or session.is_used_up:
            self._sessions.clear()
            self._waiting[frame] = time.monotonic()
            if len(self._waiting) > WAITING_FRAMES:
                del self._waiting[next(iter(self._waiting))]
            return self._attempt_handshake(RETRY_S)
        if session.is_confirmed:
            return [session.seal(frame)]
        return [*self._attempt_handshake(RETRY_S), session.seal(frame)]

    def open(self, datagram: bytes) -> Opened:
        if len(datagram) < SEAL_BYTES:
            return Opened(cause=DropCause.UNAUTHENTIC)
        if datagram[HINT_BYTES:HEADER_BYTES] == _HANDSHAKE_COUNT:
            return self._open_handshake(datagram)
        for session in self._sessions:
            frame = session.open(datagram)
            if frame is DropCause.UNAUTHENTIC:
                continue
            if isinstance(frame, DropCause) or time.monotonic() - session.began_s > self._session_life_s:
                return Opened(cause=DropCause.REPLAYED)
            return Opened(frame, session)
        return Opened(cause=DropCause.UNAUTHENTIC)

    def prompt(self) -> list[bytes]:
        """The handshake to send when a datagram would not open: the peer may have a session that this side has lost."""
        return [] if self._sessions else self._attempt_handshake(PROMPTED_RETRY_S)

    def _attempt_handshake(self, least_interval_s: float) -> list[bytes]:
        now_s = time.monotonic()
        if now_s - self._attempted_s < least_interval_s:
            return []
        self._attempted_s = now_s
        session = self.session
        datagrams = []
        if session:
            datagrams.append(self._handshake(_Step.CONFIRM, session.own_challenge, session.peer_challenge))
        if session is None or now_s - session.began_s > UNCONFIRMED_S:
            datagrams.append(self._handshake(_Step.REQUEST, self._fresh_challenge()))
        return datagrams

    def _open_handshake(self, datagram: bytes) -> Opened:
        if len(datagram) != HANDSHAKE_BYTES:
            return Opened(cause=DropCause.UNAUTHENTIC)
        body_start = HEADER_BYTES + NONCE_BYTES
        try:
            body = self._handshake_opening.decrypt(
                datagram[HEADER_BYTES:body_start], datagram[body_start:], datagram[:HEADER_BYTES]
            )
        except InvalidTag:
            return Opened(cause=DropCause.UNAUTHENTIC)
        step, challenge, echo, identity = _HANDSHAKE.unpack(body)
        return Opened(replies=self._answer(step, challenge, echo, Identity.from_bytes(identity)))

    def _answer(self, step: int, challenge: bytes, echo: bytes, identity: Identity) -> list[bytes]:
        if step == _Step.REQUEST:
            return [self._handshake(_Step.REPLY, self._fresh_challenge(), echo=challenge)]

        is_fresh = echo == self._challenge and time.monotonic() - self._drawn_s < 2 * CHALLENGE_LIFE_S
        if step == _Step.REPLY and is_fresh and not (self.session and self.session.is_confirmed):
            session = self._begin_session(challenge, identity)
            self._attempted_s = time.monotonic()
            return [self._handshake(_Step.CONFIRM, echo, echo=challenge), *self._seal_waiting(session)]

        if step == _Step.CONFIRM:
            if is_fresh:
                self._begin_session(challenge, identity)
            for session in self._sessions:
                if (session.own_challenge, session.peer_challenge) == (echo, challenge) and not session.is_used_up:
                    session.is_confirmed = True
                    return self._seal_waiting(session) or [session.seal(b"")]  # any datagram confirms it to the peer
        return []

    def _begin_session(self, challenge: bytes, identity: Identity) -> Session:
        own = SessionEnd(self._own.public_key, self._challenge, self._own.identity)
        peer = SessionEnd(self._peer_key, challenge, identity)
        session = Session(self._secret, own, peer, sender=replace(identity, agent=self.peer))
        self._sessions.appendleft(session)
        self._draw_challenge()
        return session

    def _seal_waiting(self, session: Session) -> list[bytes]:
        oldest_s = time.monotonic() - WAITING_S
        datagrams = [session.seal(frame) for frame, since_s in self._waiting.items() if since_s > oldest_s]
        self._waiting.clear()
        return datagrams

    def _handshake(self, step: _Step, challenge: bytes, echo: bytes = b"") -> bytes:
        """Its key outlives a restart, so its nonce is random."""
        header = self._own.public_key[:HINT_BYTES] + _HANDSHAKE_COUNT
        nonce = os.urandom(NONCE_BYTES)
        body = _HANDSHAKE.pack(step, challenge, echo, self._own.identity.to_bytes())
        return header + nonce + self._handshake_sealing.encrypt(nonce, body, header)

    def _fresh_challenge(self) -> bytes:
        if time.monotonic() - self._drawn_s > CHALLENGE_LIFE_S:
            self._draw_challenge()
        return self._challenge

    def _draw_challenge(self) -> None:
        self._challenge = os.urandom(CHALLENGE_BYTES)
        self._drawn_s = time.monotonic()
