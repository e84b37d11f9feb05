"""Why a frame was not used."""

from enum import Enum


class DropCause(Enum):
    """The values are keys of `Health.dropped`, and so appear in flight records and in `--json`."""

    MALFORMED = "malformed"
    """The frame does not decode, or its message has the wrong length, exchange or group."""
    OVERSIZED = "oversized"
    """The frame is longer than any of this policy's."""
    FOREIGN = "foreign"
    """The sender has other members, another rate or another map in its swarm file."""
    STRANGER = "stranger"
    """The sender's number is the receiver's own, or is not in the swarm."""
    OTHER_POLICY = "other_policy"
    REPEATED = "repeated"
    FUTURE = "future"
    OLD = "old"
    NOT_FINITE = "not_finite"
    RADIO = "radio"
    """The radio model lost the frame."""
    UNSENT = "unsent"
    """The transport could not take the frame."""
