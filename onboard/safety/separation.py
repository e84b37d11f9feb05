"""Keeps a UAV apart from the others, from where their beacons last put them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..controllers.contract import SETPOINT_PERIOD_S, STALE_POSITION_S, Motion
from ..node.vehicle import Sighting
from .airspace import Airspace
from .braking import DRIFT_M, Braking

SILENT_TICKS = 1.5
"""A UAV that has sent no new position for this long counts as silent."""


class OtherUav(NamedTuple):
    """Another UAV as it was last seen, on this UAV's map and with heights above this UAV's place of take-off."""

    agent: int | None
    """None for a UAV of another swarm."""
    position: complex
    height_m: float
    layer_m: float | None
    """The height that its node is taking it to. None if a safety pilot, a failsafe or another swarm's node has it."""
    airborne: bool
    time_s: float
    speed_mps: float = 0.0
    error_m: float = 0.0
    ground_m: float = 0.0
    """How much higher its place of take-off is than this UAV's."""

    @property
    def name(self) -> str:
        return "a UAV of another swarm" if self.agent is None else f"agent {self.agent}"


class Disc(NamedTuple):
    """Another UAV must be somewhere in here by now."""

    offset: complex
    """From this UAV to the centre."""
    radius_m: float


def locate_others(
    space: Airspace, own_ground_m: float | None, members: Mapping[int, Sighting], foreign: Iterable[Sighting] = ()
) -> list[OtherUav]:
    """Bring the fixes in beacons into this UAV's own frame."""

    def locate(agent: int | None, sighting: Sighting) -> OtherUav:
        fix = sighting.fix
        position = complex(fix.x_m, fix.y_m)
        if agent is None and fix.latitude is not None and fix.longitude is not None:
            position = complex(*space.frame.to_map(fix.latitude, fix.longitude))
        ground_m = 0.0
        if fix.ground_m is not None and own_ground_m is not None:
            ground_m = fix.ground_m - own_ground_m
        layer_m = None
        if agent is not None and fix.node_in_control:
            layer_m = space.layer_m(agent) + ground_m
        return OtherUav(
            agent=agent,
            position=position,
            height_m=fix.height_m + ground_m,
            layer_m=layer_m,
            airborne=fix.airborne,
            time_s=sighting.time_s,
            speed_mps=fix.speed_mps,
            error_m=fix.error_m,
            ground_m=ground_m,
        )

    return [locate(agent, sighting) for agent, sighting in members.items()] + [locate(None, it) for it in foreign]


class Separation:
    def __init__(self, space: Airspace, agent: int) -> None:
        self._space = space
        self.layer_m = space.layer_m(agent)
        self._braking_m = Braking(space).distance_m(space.top_speed_mps)
        # Both UAVs may drift, and the other needs room to brake too.
        self._clearance_m = space.separation_m + 2 * DRIFT_M + self._braking_m

    def discs(self, own: Motion, others: Iterable[OtherUav], now_s: float) -> list[Disc]:
        """One for each UAV that is not kept away by its height."""
        discs = []
        for other in others:
            if not other.airborne:
                continue
            if other.layer_m is None or self._overlap((own.height_m, self.layer_m), (other.height_m, other.layer_m)):
                reach_m = self._top_speed_mps(other) * (now_s - other.time_s + STALE_POSITION_S)
                discs.append(Disc(other.position - own.position, self._errors_m(other) + reach_m))
        return discs

    def blocks(self, discs: Iterable[Disc], run: complex) -> bool:
        """Whether a braking run would come too near a disc. A UAV may always fly straight away from one."""
        length_m = abs(run)
        heading = run / length_m
        for offset, radius_m in discs:
            ahead_m = (offset / heading).real
            if ahead_m <= -radius_m:  # every point of the disc lies behind
                continue
            nearest = heading * max(0, min(ahead_m, length_m))
            if abs(offset - nearest) < radius_m + self._clearance_m:
                return True
        return False

    def in_the_way_to_layer(self, own: Motion, others: Iterable[OtherUav]) -> list[OtherUav]:
        """Those that this UAV could meet on its way straight up or down to its layer."""
        return [other for other in others if self._could_meet(own, self.layer_m, other, moved_m=0)]

    def beneath(self, own: Motion, others: Iterable[OtherUav], now_s: float, within_s: float) -> list[OtherUav]:
        """Those that may be under this UAV at some time `within_s` from now. An autopilot lands straight down."""
        found = []
        for other in others:
            silent = self.is_silent(other, now_s)
            if other.airborne and silent and other.layer_m is None:  # it may have sunk, as after a loss of GPS
                other = other._replace(height_m=0)
            if other.height_m >= own.height_m - 1:
                continue
            if not other.airborne:
                speed_mps = 0.0
            elif silent or other.layer_m is not None:
                speed_mps = self._top_speed_mps(other)
            else:
                speed_mps = other.speed_mps
            if self._could_meet(own, 0, other, moved_m=speed_mps * (now_s - other.time_s + within_s)):
                found.append(other)
        return found

    def time_to_conflict_s(self, own: Motion, other: OtherUav, now_s: float) -> float:
        """The least time until this UAV could have to give way to the other, if no further beacon comes.

        A person may have taken the other over since its last beacon, so it is taken to fly straight here at
        `manual_speed_mps`, at any height.
        """
        others_mps = self._top_speed_mps(other._replace(layer_m=None))
        own_mps = max(self._space.top_speed_mps, abs(own.velocity))
        radius_m = self._errors_m(other) + others_mps * (now_s - other.time_s + STALE_POSITION_S)
        gap_m = abs(other.position - own.position) - radius_m - self._clearance_m - self._braking_m
        return gap_m / (others_mps + own_mps)

    def needs_beacon(self, own: Motion, other: OtherUav, now_s: float, look_ahead_s: float = 0.0) -> bool:
        """Whether the next tick's beacon could come too late. A landing looks further ahead."""
        return self.time_to_conflict_s(own, other, now_s) <= self._space.tick_s + SETPOINT_PERIOD_S + look_ahead_s

    def is_silent(self, other: OtherUav, now_s: float) -> bool:
        return now_s - other.time_s > SILENT_TICKS * self._space.tick_s

    def _errors_m(self, other: OtherUav) -> float:
        return self._space.error_m + max(self._space.error_m, other.error_m)

    def _top_speed_mps(self, other: OtherUav) -> float:
        if other.layer_m is None:
            return max(self._space.manual_speed_mps, self._space.top_speed_mps, other.speed_mps)
        return self._space.top_speed_mps

    def _could_meet(self, own: Motion, target_m: float, other: OtherUav, moved_m: float) -> bool:
        """On the way straight to the height `target_m`, if the other UAV has moved sideways by up to `moved_m`."""
        if abs(other.position - own.position) >= self._space.apart_m + 2 * DRIFT_M + moved_m:
            return False
        heights_m = other.height_m, other.height_m
        if other.airborne and other.agent is not None:  # once started, it makes for its layer
            heights_m = other.height_m, self._space.layer_m(other.agent) + other.ground_m
        behind = all((height_m - own.height_m) * (target_m - own.height_m) < 0 for height_m in heights_m)
        return self._overlap((own.height_m, target_m), heights_m) and not behind

    def _overlap(self, ours_m: tuple[float, float], theirs_m: tuple[float, float]) -> bool:
        """Whether two spans of height come closer than reported positions must stay."""
        return max(min(ours_m) - max(theirs_m), min(theirs_m) - max(ours_m)) < self._space.apart_m
