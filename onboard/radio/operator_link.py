"""A node's end of the operator's link. It answers the ground station, and relays between that and other UAVs.

A node only ever answers, and each answer goes back by the way that its request came.
"""

from collections.abc import Callable

from . import operator_wire
from .channel import Channel
from .drops import DropCause
from .identity import Identity
from .operator_wire import MAX_PACKET_BYTES, SESSION_LIFE_S, Answer, Request
from .parts import Reassembly, split
from .sealed_links import SealedLinks
from .secure_link import SecureLink
from .session import Session
from .sizes import HINT_BYTES
from .transport import GROUND_STATION
from .udp_transport import UdpTransport
from .wire import KEY_ID_BYTES, Relay, decode

KEPT_SESSIONS = 8
"""The operator may run several commands at once, and each has a session."""

AnswerRequest = Callable[[Request, int, float], Answer]
"""Takes a request, the ground station's boot id, and the time at which its session began."""
_SendBack = Callable[[bytes], object]


class OperatorLink:
    def __init__(self, links: SealedLinks, channel: Channel, station_key: bytes, answer: AnswerRequest) -> None:
        self._links = links
        self._channel = channel
        self._answer = answer
        self._station_hint = station_key[:HINT_BYTES]
        self._link = SecureLink(links.own, GROUND_STATION, station_key, KEPT_SESSIONS, SESSION_LIFE_S)
        self._reassembly = Reassembly(MAX_PACKET_BYTES)
        self._own_id = links.own.public_key[:KEY_ID_BYTES]
        self._agents_by_id = {key[:KEY_ID_BYTES]: agent for agent, key in links.peer_keys.items()}
        self._udp = links.transport if isinstance(links.transport, UdpTransport) else None
        self._relaying_for: Session | None = None
        """The session in which the ground station last asked this node to relay."""
        links.on_other_datagram = self._receive_directly
        channel.subscribe(Relay, self._receive_from_peer)
        channel.subscribe_to_foreign(Relay, self._receive_from_peer)  # an order is never stopped by a mixed fleet

    def _receive_directly(self, datagram: bytes) -> DropCause | None:
        if not datagram.startswith(self._station_hint):
            return DropCause.UNAUTHENTIC
        return self._receive(datagram, self._udp.reply if self._udp else self._transmit, is_direct=True)

    def _receive(self, datagram: bytes, send_back: _SendBack, is_direct: bool) -> DropCause | None:
        frame, session, cause, replies = self._link.open(datagram)
        for reply in replies:
            send_back(reply)
        if not session or not frame:
            return cause
        whole = self._reassembly.whole_frame(frame)
        if not isinstance(whole, bytes):
            return whole

        if request := operator_wire.decode(whole, Request):
            answer = self._answer(request, session.sender.boot, session.began_s)
            self._send(operator_wire.encode(answer), session, send_back)
            return None
        relay = decode(whole)
        if not (is_direct and isinstance(relay, Relay) and relay.outward and relay.route[0] == self._own_id):
            return DropCause.MALFORMED
        self._relaying_for = session
        if self._udp:
            self._udp.locate_ground_station()
        return self._pass_on(relay, relay.route[1])

    def _receive_from_peer(self, sender: Identity, relay: Relay) -> DropCause | None:
        if self._own_id not in relay.route:
            return DropCause.MALFORMED
        hop = relay.route.index(self._own_id)
        if relay.outward and hop + 1 < len(relay.route):
            return self._pass_on(relay, relay.route[hop + 1])
        if relay.outward:

            def send_back(datagram: bytes) -> None:
                self._channel.send(Relay(relay.route, False, datagram), [sender.agent])

            return self._receive(relay.datagram, send_back, is_direct=False)
        if hop > 0:
            return self._pass_on(relay, relay.route[hop - 1])
        if self._relaying_for:
            self._send(relay.to_bytes(), self._relaying_for, self._transmit)
        return None

    def _pass_on(self, relay: Relay, next_id: bytes) -> DropCause | None:
        if next_id not in self._agents_by_id:
            return DropCause.STRANGER
        self._channel.send(relay, [self._agents_by_id[next_id]])
        return None

    def _send(self, frame: bytes, session: Session, send: _SendBack) -> None:
        for part in split(frame, self._channel.frame_limit_bytes):
            send(session.seal(part))

    def _transmit(self, datagram: bytes) -> None:
        self._links.transmit(GROUND_STATION, datagram)
