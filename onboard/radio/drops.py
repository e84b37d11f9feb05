"""Why a datagram was not used."""

from enum import Enum


class DropCause(Enum):
    """The values are keys of `Health.dropped`, and so appear in flight records and in `--json`."""

    UNAUTHENTIC = "unauthentic"
    """No member sealed the datagram for this node in their present session."""
    REPLAYED = "replayed"
    """The sealed datagram has been opened before, or is too old to tell."""
    MALFORMED = "malformed"
    """The frame does not decode, or its message has the wrong length or exchange."""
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
    """The transport could not take the datagram."""
