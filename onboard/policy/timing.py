"""Times one UAV's pilot on this machine, with the encoding and decoding of its messages."""

import itertools
import time

import msgspec
import numpy as np
from msgspec import Struct

from .loading import Policy
from .message import Message
from .world_spec import Array

WARM_UP_TICKS = 20
BACK_TO_BACK_S = 0.5
"""A run that is not paced ends after this time at the latest."""


class Latency(Struct, frozen=True):
    median_us: float
    p99_us: float
    worst_us: float


class Timing(Struct, frozen=True):
    neighbours: int
    paced: bool
    ticks: int
    stages: dict[str, Latency]
    tick: Latency
    max_rate_hz: float
    """What the tick's p99 allows. This counts inference only, and leaves no time for the radio."""


class TimedPilot:
    """A pilot that observes the policy's test vectors, among neighbours that all send what it sent at first."""

    def __init__(self, policy: Policy, neighbours: int, group: int = 0) -> None:
        self._pilot = policy.pilot(group=group)
        observations = [np.frombuffer(vector.observation, "<f4") for vector in policy.file.vectors[group]]
        self._observations = itertools.cycle(observations)
        first_message = self._pilot.observe(observations[0])
        later_messages = [self._pilot.relay([]) for _ in range(1, policy.exchanges)]
        sent = [first_message, *later_messages] if policy.exchanges else []
        self._frames = [
            [msgspec.structs.replace(message, sender=sender).to_bytes() for sender in range(1, neighbours + 1)]
            for message in sent
        ]
        self.message_bytes = [len(message.to_bytes()) for message in sent]
        self.stage_names = ["observe", *(f"relay {number}" for number in range(1, policy.exchanges)), "decide"]

    def tick(self) -> list[int]:
        """Run one tick. Returns the clock before and after each stage, in ns."""
        pilot = self._pilot
        observation = next(self._observations)
        now_ns = time.perf_counter_ns
        marks_ns = [now_ns()]
        pilot.observe(observation).to_bytes()
        for frames in self._frames[:-1]:
            marks_ns.append(now_ns())
            pilot.relay(map(Message.from_bytes, frames)).to_bytes()
        marks_ns.append(now_ns())
        pilot.decide(map(Message.from_bytes, self._frames[-1]) if self._frames else [])
        return [*marks_ns, now_ns()]


def measure(policy: Policy, neighbours: int, ticks: int, rate_hz: float | None = None, group: int = 0) -> Timing:
    """Time ticks back to back, or paced at a rate, which lets caches and clocks go cold between them."""
    pilot = TimedPilot(policy, neighbours, group)
    for _ in range(WARM_UP_TICKS):
        pilot.tick()
    marks_ns = []
    start_s = time.monotonic()
    for tick in range(1, ticks + 1):
        if rate_hz:
            time.sleep(max(0.0, start_s + tick / rate_hz - time.monotonic()))
        marks_ns.append(pilot.tick())
        if not rate_hz and time.monotonic() - start_s > BACK_TO_BACK_S:
            break
    stage_us = np.diff(marks_ns) / 1000
    whole_tick = _latency(stage_us.sum(1))
    by_stage = dict(zip(pilot.stage_names, map(_latency, stage_us.T), strict=True))
    return Timing(neighbours, bool(rate_hz), len(marks_ns), by_stage, whole_tick, round(1e6 / whole_tick.p99_us))


def _latency(times_us: Array) -> Latency:
    return Latency(*np.percentile(times_us, [50, 99, 100]).round(1).tolist())
