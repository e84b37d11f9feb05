"""The operator's end of the radio. It repeats a request until each UAV has answered, directly or through others."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..onboard.radio import operator_wire, wire
from ..onboard.radio.identity import Identity
from ..onboard.radio.operator_wire import MAX_PACKET_BYTES, SESSION_LIFE_S, Answer, Request
from ..onboard.radio.parts import Reassembly, split
from ..onboard.radio.secure_link import OwnKey, SecureLink
from ..onboard.radio.sizes import HINT_BYTES, SEAL_BYTES
from ..onboard.radio.transport import GROUND_STATION, OpenTransport
from ..onboard.radio.wire import KEY_ID_BYTES, MAX_HOPS, Relay

REPEAT_S = 0.02
RELAY_AFTER_REPEATS = 4
"""A UAV that has been silent for this many repeats is also sought through the others."""
SEARCHES_PER_REPEAT = 40
"""The most pairs of a silent UAV and a possible relay that one repeat tries."""
POLL_REPEATS = 5
"""A UAV that is carrying out the order is asked for the result at one repeat in this many."""
REACH_S = 5.0
"""The ground station gives up on a UAV after this long without a word from it, or after REACH_REPEATS if longer."""
REACH_REPEATS = 15

Route = tuple[int, ...]
"""The agents that relay, from the nearest. It is empty for a UAV that the ground station reaches itself."""


@dataclass
class Reply:
    reached_s: float | None = None
    """When the UAV's first answer came, on the monotonic clock. The node had the request by then."""
    result: dict[str, Any] | None = None
    """None if none came."""
    relays: Route = ()


class GroundStation:
    def __init__(
        self, transport: OpenTransport, secret_key: bytes, public_keys: Sequence[bytes], repeat_s: float = REPEAT_S
    ) -> None:
        """`public_keys` has each UAV's, by the agent number under which the transport knows it."""
        self.transport = transport
        self.secret_key = secret_key
        self.public_keys = public_keys
        self.repeat_s = repeat_s

    def ask(self, agents: Iterable[int], request: Request) -> dict[int, Reply]:
        """Wait until each of these UAVs has given its result, or is out of reach."""
        call = Call(self, agents, request)
        call.run()
        return call.replies


@dataclass
class _Contact:
    link: SecureLink
    heard_s: float = -math.inf
    route: Route = ()
    """The way by which the UAV was last heard."""
    reassembly: Reassembly = field(default_factory=lambda: Reassembly(MAX_PACKET_BYTES))


class Call:
    """One request to several UAVs. It has a boot id and sessions of its own, so that each node carries it out once."""

    def __init__(self, station: GroundStation, agents: Iterable[int], request: Request) -> None:
        self.replies = {agent: Reply() for agent in agents}
        """Another thread may read these while the call runs."""
        self.all_reached = threading.Event()
        self._station = station
        self._transport = station.transport.transport
        self._frame_limit_bytes = station.transport.mtu_bytes - SEAL_BYTES
        self._request = operator_wire.encode(request)
        self._given_up: frozenset[int] = frozenset()

        own = OwnKey(station.secret_key, Identity(GROUND_STATION, boot=secrets.randbits(32)))
        self._contacts = [_Contact(SecureLink(own, agent, key)) for agent, key in enumerate(station.public_keys)]
        self._key_ids = [key[:KEY_ID_BYTES] for key in station.public_keys]
        self._agents_by_id: Mapping[bytes, int] = {key_id: agent for agent, key_id in enumerate(self._key_ids)}
        self._searches: deque[tuple[int, int]] = deque()
        """The pairs of a silent UAV and a relay that are still to be tried."""

    def run(self, reach_s: float = REACH_S) -> None:
        repeat_s = self._station.repeat_s
        reach_s = max(reach_s, REACH_REPEATS * repeat_s)
        began_s = time.monotonic()
        for repeat in range(math.ceil(SESSION_LIFE_S / repeat_s)):
            now_s = time.monotonic()
            waiting = [
                agent for agent in self._unfinished() if now_s - max(began_s, self._contacts[agent].heard_s) < reach_s
            ]
            if not waiting:
                return
            self._repeat(repeat, waiting)
            next_repeat_s = now_s + repeat_s
            while self._unfinished() and (left_s := next_repeat_s - time.monotonic()) > 0:
                if datagram := self._transport.receive(left_s):
                    self._receive(datagram, ())

    def give_up_on(self, agents: Iterable[int]) -> None:
        """Another thread may call this while the call runs."""
        self._given_up |= frozenset(agents)

    def _unfinished(self) -> list[int]:
        return [agent for agent, reply in self.replies.items() if reply.result is None and agent not in self._given_up]

    def _repeat(self, repeat: int, waiting: list[int]) -> None:
        silent = []
        for agent in waiting:
            contact = self._contacts[agent]
            is_reached = self.replies[agent].reached_s is not None
            if is_reached and repeat % POLL_REPEATS:
                continue
            silence_repeats = RELAY_AFTER_REPEATS * (POLL_REPEATS if is_reached else 1)
            if (
                repeat >= silence_repeats
                and time.monotonic() - contact.heard_s > silence_repeats * self._station.repeat_s
            ):
                silent.append(agent)
            else:
                self._send_frame(agent, self._request, [contact.route])
        if silent:
            self._search(silent)

    def _search(self, silent: list[int]) -> None:
        """Try the direct way to each silent UAV, its last way, and some of the UAVs that have been heard as relays."""
        heard = [agent for agent, contact in enumerate(self._contacts) if contact.heard_s > -math.inf]
        if not self._searches:
            self._searches += [(agent, relay) for relay in heard for agent in silent]
        routes: dict[int, set[Route]] = {agent: {(), self._contacts[agent].route} for agent in silent}
        for _ in range(min(SEARCHES_PER_REPEAT, len(self._searches))):
            agent, relay = self._searches.popleft()
            route = (*self._contacts[relay].route, relay)
            if agent in routes and agent not in route and len(route) < MAX_HOPS:
                routes[agent].add(route)
        for agent in silent:
            self._send_frame(agent, self._request, routes[agent])

        # A UAV that is left out of the request can still relay it, once it has a session.
        for agent, contact in enumerate(self._contacts):
            if agent not in self.replies and contact.heard_s == -math.inf:
                self._send_frame(agent, b"", [()])

    def _send_frame(self, agent: int, frame: bytes, routes: Iterable[Route]) -> None:
        link = self._contacts[agent].link
        datagrams = [datagram for part in split(frame, self._frame_limit_bytes) for datagram in link.seal(part)]
        for route in routes:
            self._send_datagrams(agent, datagrams, route)

    def _send_datagrams(self, agent: int, datagrams: Sequence[bytes], route: Route) -> None:
        for datagram in datagrams:
            if route:
                key_ids = tuple(self._key_ids[hop] for hop in (*route, agent))
                self._send_frame(route[0], Relay(key_ids, True, datagram).to_bytes(), [()])
            else:
                self._transport.send(agent, datagram)

    def _receive(self, datagram: bytes, route: Route) -> None:
        for agent, key_id in enumerate(self._key_ids):
            if key_id[:HINT_BYTES] != datagram[:HINT_BYTES]:
                continue
            contact = self._contacts[agent]
            frame, session, _, replies = contact.link.open(datagram)
            if session or replies:
                contact.heard_s = time.monotonic()
                contact.route = route
                self._send_datagrams(agent, replies, route)
            if frame and isinstance(whole := contact.reassembly.whole_frame(frame), bytes):
                self._receive_frame(agent, whole, route)

    def _receive_frame(self, agent: int, frame: bytes, route: Route) -> None:
        answer = operator_wire.decode(frame, Answer)
        if answer and (reply := self.replies.get(agent)) and reply.result is None:
            reply.reached_s = reply.reached_s or time.monotonic()
            reply.result = answer.result
            reply.relays = route
            if all(each.reached_s for each in self.replies.values()):
                self.all_reached.set()
        relay = None if route else wire.decode(frame)
        if isinstance(relay, Relay) and all(key_id in self._agents_by_id for key_id in relay.route):
            self._receive(relay.datagram, tuple(self._agents_by_id[key_id] for key_id in relay.route[:-1]))
