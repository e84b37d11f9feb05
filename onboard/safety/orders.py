"""The operator's orders, and their results."""

from enum import Enum
from typing import NamedTuple


class Order(Enum):
    START = "start"
    """Take the UAV, but keep it still. It holds again unless CONFIRM follows soon."""
    CONFIRM = "confirm"
    """Let the policy fly. The operator sends it once every UAV has taken START."""
    RECALL = "recall"
    """Undo a start. A UAV that was not started is left as it is."""
    HOLD = "hold"
    LAND = "land"


class OrderResult(NamedTuple):
    done: bool
    words: str
    """What happened, for the operator."""
    blocked_by: tuple[int, ...] = ()
    """The silent agents that may be beneath a UAV which would not land. The operator can vouch that they are not."""
