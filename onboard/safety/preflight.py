"""Why a UAV must not be started from where it is now."""

import math
from collections.abc import Sequence

from ..controllers.contract import Telemetry
from .airspace import LAYER_SLACK_M, Airspace
from .geofence import Geofence
from .separation import OtherUav, Separation

LOWEST_START_M = 2.0
HOVER_MPS = 1.0
"""A UAV that moves faster than this is not hovering."""


def equipment_faults(telemetry: Telemetry) -> list[str]:
    """Those that can already be seen on the bench."""
    faults = telemetry.link_fault, telemetry.position_fault, telemetry.accuracy_fault, telemetry.parameter_fault
    return [fault for fault in faults if fault]


def situation_faults(space: Airspace, agent: int, telemetry: Telemetry, others: Sequence[OtherUav]) -> list[str]:
    """The first thing that is wrong with the UAV's mode, position or motion, if any is."""
    own = telemetry.motion
    if not (telemetry.armed and telemetry.in_air) or (own and own.height_m < LOWEST_START_M):
        return ["The UAV is not in the air. Arm it and take off first: Covey does neither."]
    if not telemetry.may_take_over:
        return [
            f"The UAV is in {telemetry.mode_name}, perhaps by a failsafe. "
            "Make it hover first, in a mode that keeps its position."
        ]
    if own is None:
        return []  # an equipment fault says why

    outside_m = Geofence(space).distance_outside_m(own.position)
    if outside_m > 0:
        return [f"The UAV is {outside_m:,.0f} m outside the fence. Check the map's origin and fence."]
    if own.height_m > space.ceiling_m:
        return [f"The UAV is {own.height_m:.0f} m up, above the ceiling."]
    speed_mps = math.hypot(abs(own.velocity), own.climb_mps)
    if speed_mps > HOVER_MPS:
        return [f"The UAV is moving at {speed_mps:.1f} m/s. Make it hover first."]

    # A smaller difference may be the receivers' error, and the separation rule allows for it.
    level_m = max(2 * space.error_m, LAYER_SLACK_M)
    for other in others:
        if other.airborne and other.agent is not None and abs(other.ground_m) > level_m:
            direction = "higher" if other.ground_m > 0 else "lower"
            return [
                f"The ground that {other.name} took off from is {abs(other.ground_m):.1f} m {direction} than this "
                "UAV's, so their layers do not line up. Take off from the same level."
            ]
    if near := Separation(space, agent).in_the_way_to_layer(own, others):
        return [f"The UAV cannot reach its layer, because {near[0].name} is too near. Move them apart."]
    return []
