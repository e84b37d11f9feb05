"""Why a network cannot be exported, and where in its code."""

from dataclasses import dataclass

from ...onboard.errors import CoveyError

LONGEST_CAUSE = 300


@dataclass(frozen=True)
class CodePlace:
    """Where in the user's network an operation ran."""

    layer: str = "the network"
    """Such as "the layer `conv1` (GCNConv)"."""
    line: str = ""
    """The file and line of the user's own code, if any was running."""
    in_graph_layer: bool = False
    """Whether the operation ran inside a PyG layer, or inside one that the user named in `layers`."""

    def __str__(self) -> str:
        return f"{self.layer} at {self.line}" if self.line else self.layer


class NotExportable(CoveyError):
    """Separate pilots cannot compute what the network does. `reason` is a sentence that follows the place."""

    def __init__(self, place: CodePlace, reason: str) -> None:
        super().__init__(f"This network cannot be exported exactly, so nothing was written. In {place}, {reason}")


class WrongDirection(NotExportable):
    """The network works against the direction of the links. That may only mean that it writes them the other way."""


def pooling(place: CodePlace, operation: str) -> NotExportable:
    return NotExportable(
        place,
        f"`{operation}` pools or mixes the values of all agents, but a pilot hears only its neighbours. "
        "Aggregate over each agent's links instead.",
    )


def swarm_size(place: CodePlace, operation: str) -> NotExportable:
    return NotExportable(
        place,
        f"`{operation}` depends on the number of agents or links in the whole swarm, which a pilot does not know. "
        "Use a constant, or count each agent's own neighbours.",
    )


def agent_index(place: CodePlace, operation: str) -> NotExportable:
    return NotExportable(
        place,
        f"`{operation}` depends on an agent's index in the swarm, but all pilots run the same network. "
        "Put whatever tells the agents apart into the observation.",
    )


def batch_statistics(place: CodePlace) -> NotExportable:
    return NotExportable(
        place,
        "batch normalisation takes statistics over all agents, which no pilot has. Call network.eval() before the "
        "export, so that it uses its running statistics. If it tracks none, use nn.LayerNorm instead.",
    )


def wrong_direction(place: CodePlace, operation: str) -> WrongDirection:
    return WrongDirection(
        place,
        f"`{operation}` needs to know which agents hear this one, while the rest of the network reads the agents "
        "that this one hears. A radio link can work one way only, so a pilot knows only the second. Aggregate in one "
        "direction throughout: over edge_index[1], or along the rows of the matrix.",
    )


def describe_error(error: BaseException) -> str:
    """An exception from the user's code, short enough for a message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:LONGEST_CAUSE]}"
