"""Who has the vehicle: every state of a node's control over its UAV, and every way between them.

A node takes its UAV only on an order, gives it up at any sign of a safety pilot or a failsafe, and never takes it back.
"""

from enum import Enum, auto

from ..controllers.contract import Mode


class State(Enum):
    IDLE = auto()
    """The node sends nothing that could move the UAV."""
    WARMING_UP = auto()
    """PX4 wants a stream of setpoints before it will follow them."""
    ENTERING_OFFBOARD = auto()
    AWAITING_CONFIRMATION = auto()
    """The node has the UAV, and keeps it still."""
    FLYING = auto()
    ENTERING_HOLD = auto()
    STOPPING_TO_LAND = auto()
    SETTLING = auto()
    """Before a landing, every UAV gets time to stop and to say where."""
    ENTERING_LAND = auto()


class Event(Enum):
    START_ORDERED = auto()
    CONFIRMED = auto()
    HOLD_ORDERED = auto()
    LAND_ORDERED = auto()
    TIME_UP = auto()
    MODE_ENTERED = auto()
    MODE_REFUSED = auto()
    CHECK_FAILED = auto()
    """Something that the safety envelope assumes has ceased to be true."""
    LANDING_BLOCKED = auto()
    CONTROL_LOST = auto()
    """Someone else has the UAV, or its failsafe may have begun. A setpoint now could take it out of that failsafe."""


_TRANSITIONS = {
    (State.IDLE, Event.START_ORDERED): State.WARMING_UP,
    (State.WARMING_UP, Event.TIME_UP): State.ENTERING_OFFBOARD,
    (State.ENTERING_OFFBOARD, Event.MODE_ENTERED): State.AWAITING_CONFIRMATION,
    (State.ENTERING_OFFBOARD, Event.MODE_REFUSED): State.IDLE,
    (State.AWAITING_CONFIRMATION, Event.START_ORDERED): State.AWAITING_CONFIRMATION,
    (State.AWAITING_CONFIRMATION, Event.CONFIRMED): State.FLYING,
    (State.AWAITING_CONFIRMATION, Event.TIME_UP): State.ENTERING_HOLD,
    (State.AWAITING_CONFIRMATION, Event.CHECK_FAILED): State.ENTERING_HOLD,
    (State.FLYING, Event.CHECK_FAILED): State.ENTERING_HOLD,
    (State.ENTERING_HOLD, Event.MODE_ENTERED): State.IDLE,
    (State.ENTERING_HOLD, Event.MODE_REFUSED): State.IDLE,  # with no setpoints, the failsafe stops the UAV
    (State.STOPPING_TO_LAND, Event.MODE_ENTERED): State.SETTLING,
    (State.STOPPING_TO_LAND, Event.MODE_REFUSED): State.SETTLING,  # with no fix a UAV cannot hold, but it can land
    (State.SETTLING, Event.TIME_UP): State.ENTERING_LAND,
    (State.SETTLING, Event.LANDING_BLOCKED): State.IDLE,
    (State.ENTERING_LAND, Event.MODE_ENTERED): State.IDLE,
    (State.ENTERING_LAND, Event.MODE_REFUSED): State.IDLE,
}
_FROM_ANY_STATE = {
    Event.HOLD_ORDERED: State.ENTERING_HOLD,
    Event.LAND_ORDERED: State.STOPPING_TO_LAND,
    Event.CONTROL_LOST: State.IDLE,
}

REQUESTED_MODE = {
    State.ENTERING_OFFBOARD: Mode.OFFBOARD,
    State.ENTERING_HOLD: Mode.HOLD,
    State.STOPPING_TO_LAND: Mode.HOLD,
    State.ENTERING_LAND: Mode.LAND,
}
"""Each is asked for once, because a repeat could undo a safety pilot's switch."""
IN_CONTROL = {State.AWAITING_CONFIRMATION, State.FLYING}
SENDING_SETPOINTS = {State.WARMING_UP, State.ENTERING_OFFBOARD, *IN_CONTROL}


def next_state(state: State, event: Event) -> State:
    return _FROM_ANY_STATE.get(event) or _TRANSITIONS[state, event]
