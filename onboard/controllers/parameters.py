"""The autopilot parameters that the safety envelope relies on.

The UAV must stop when setpoints cease, and brake as hard as the envelope expects. No failsafe may send it home, because
on its way it would climb and fly through other UAVs' layers.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .contract import LEAST_JERK_MPS3, SETPOINT_TIMEOUT_S


class Requirement(NamedTuple):
    name: str
    wanted: str
    """What to tell the operator to set it to."""
    is_met: Callable[[float], bool]
    optional: bool = False
    """Some versions of the firmware do not have this parameter."""
    later_name: str | None = None
    """The parameter that takes its place in later versions, and has a requirement of its own."""
    enabled_by: str | None = None
    """It matters only if this other parameter is above 0."""


def px4_requirements(acceleration_mps2: float) -> list[Requirement]:
    warn_or_hold = {2: "Hold", 1: "Warning", 0: "None", 5: "Land"}
    return [
        _setpoint_timeout("COM_OF_LOSS_T"),
        _one_of("COM_OBL_RC_ACT", {5: "Hold"}),  # the default, Position, needs someone at the sticks
        _one_of("NAV_RCL_ACT", {1: "Hold"}),
        _one_of("NAV_DLL_ACT", {0: "Disabled", 1: "Hold"}),
        _one_of("GF_ACTION", {0: "None", 1: "Warning", 2: "Hold"}),
        _one_of("COM_LOW_BAT_ACT", {0: "Warning", 2: "Land"}),
        _one_of("COM_FLTT_LOW_ACT", {0: "None", 1: "Warning"})._replace(optional=True),
        Requirement("COM_FLT_TIME_MAX", "-1 (Disabled)", lambda seconds: seconds <= 0),  # its action is always Return
        _one_of("COM_WIND_MAX_ACT", warn_or_hold)._replace(enabled_by="COM_WIND_MAX"),
        _one_of("COM_POS_LOW_ACT", warn_or_hold)._replace(enabled_by="COM_POS_LOW_EPH"),
        _one_of("COM_IMB_PROP_ACT", {0: "Warning", -1: "Disabled", 2: "Land"})._replace(optional=True),
        _one_of("COM_ACT_FAIL_ACT", {0: "Warning", 1: "Hold", 2: "Land", 4: "Terminate"}),
        _one_of("NAV_TRAFF_AVOID", {1: "Warning", 0: "Disabled", 4: "Hold", 3: "Land"}),
        _at_least("MPC_ACC_HOR", acceleration_mps2),
        _at_least("MPC_JERK_AUTO", LEAST_JERK_MPS3),
    ]


def arducopter_requirements(acceleration_mps2: float) -> list[Requirement]:
    battery_actions = {0: "None", 1: "Land", 7: "Brake or Land"}
    jerk_names = "PSC_JERK_XY", "PSC_JERK_NE", "PSC_NE_JERK"  # each version has one of them
    return [
        _setpoint_timeout("GUID_TIMEOUT"),
        _one_of("FS_THR_ENABLE", {7: "Brake or Land", 0: "Disabled"}),
        _one_of("FS_GCS_ENABLE", {0: "Disabled", 7: "Brake or Land"}),
        _one_of("FS_DR_ENABLE", {1: "Land", 0: "Disabled"})._replace(optional=True),  # dead reckoning, without GPS
        _one_of("FENCE_ACTION", {4: "Brake or Land", 0: "Report Only"})._replace(enabled_by="FENCE_ENABLE"),
        _one_of("BATT_FS_LOW_ACT", battery_actions)._replace(optional=True),
        _one_of("BATT_FS_CRT_ACT", battery_actions)._replace(optional=True),
        _at_least("WPNAV_ACCEL", 100 * acceleration_mps2)._replace(later_name="WP_ACC"),  # in cm/s²
        _at_least("WP_ACC", acceleration_mps2)._replace(optional=True),
        *(_at_least(name, LEAST_JERK_MPS3)._replace(optional=True) for name in jerk_names),
    ]


def parameter_names(requirements: list[Requirement]) -> list[str]:
    """All that must be read to check these requirements."""
    switches = [requirement.enabled_by for requirement in requirements if requirement.enabled_by]
    return [requirement.name for requirement in requirements] + switches


def parameter_fault(requirements: list[Requirement], values: Mapping[str, float]) -> str | None:
    """Every wrong parameter, so that the operator can set them all in one go."""
    wrong = []
    untold = []
    for requirement in requirements:
        name = requirement.name
        switch = requirement.enabled_by
        if switch and values.get(switch, 1) <= 0:
            continue
        if name in values:
            if not requirement.is_met(values[name]):
                wrong.append(f"The autopilot's {name} is {values[name]:g}. Set it to {requirement.wanted}.")
        elif switch in values:  # an older version, in which this failsafe always returns home
            wrong.append(f"The autopilot has not told its {name}. If it has none, set {switch} to 0.")
        elif not requirement.optional and requirement.later_name not in values:
            untold.append(name)
    if untold:
        wrong.append(f"The autopilot has not told its {', '.join(untold)}.")
    return " ".join(wrong) or None


def _setpoint_timeout(name: str) -> Requirement:
    return Requirement(name, f"{SETPOINT_TIMEOUT_S:g}", lambda seconds: abs(seconds - SETPOINT_TIMEOUT_S) < 0.01)


def _one_of(name: str, choices: dict[int, str]) -> Requirement:
    wanted = " or ".join(f"{value} ({meaning})" for value, meaning in choices.items())
    return Requirement(name, wanted, lambda value: value in choices)


def _at_least(name: str, least: float) -> Requirement:
    return Requirement(name, f"{least:g} or more", lambda value: value > least * 0.999)  # it comes as a float32
