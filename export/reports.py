"""What an export tells its caller. The fields are the keys that `covey export --json` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from ..onboard.policy.policy_file import PolicyFile

Rows = list[tuple[str, str]]


class CheckpointReport(Struct, frozen=True):
    """Which weights were exported. What a checkpoint does not record is None."""

    path: str
    summary: str
    episodes: int | None = None
    updates: int | None = None
    score_name: str | None = None
    score: float | None = None


class Int8Effect(Struct, frozen=True):
    """What int8 does to a policy, beside fp32."""

    score: str
    """The name of the world's headline score."""
    episodes: int
    fp32: float
    change: float
    ci95: float | None
    """Half the width of the change's 95% interval, over paired episodes."""
    shown_by: Literal["score", "outputs"]
    """Which measurement showed that the loss is small."""
    action_change: float | None = None
    """With "outputs": an upper bound on the mean change in a decision on the same observations, from 0 to 1."""

    def rows(self) -> Rows:
        change = f"{self.change:.4f} ± {self.ci95 or 0:.4f}"
        paired = f"{self.score} {self.fp32:.4f} changes by {change} ({self.episodes} paired episodes)"
        if self.action_change is None:
            return [("int8", paired)]
        bound = f"on the same observations, decisions change by {self.action_change:.2%} at most, on average"
        return [("int8", f"{paired}, which settles nothing"), ("int8 bound", bound)]


class MessageRounding(Struct, frozen=True):
    """What 8-bit messages do to a policy."""

    applied: bool
    """False if they change the decisions by too much, so that the policy has kept its exact messages."""
    action_change: float
    """An upper bound on the mean change in a decision on the same observations, from 0 to 1."""

    def rows(self) -> Rows:
        change = f"change decisions by {self.action_change:.2%} at most, on average"
        return [("rounding", f"8-bit messages {change}" if self.applied else f"none: 8-bit messages would {change}")]


class Export(Struct, frozen=True, kw_only=True):
    out: str
    policy: str
    """The policy's id."""
    world: str
    bytes: int
    exchanges: int
    message_bytes: list[int]
    """For each exchange, what an agent sends in a tick."""
    gap: float | None
    """The largest difference between separate pilots and the torch network, as a share of its largest output.

    It is measured before `rounding`, and is None if the source was a policy file.
    """
    rounding: MessageRounding | None

    def rows(self) -> Rows:
        return [("id", self.policy), ("world", self.world), ("size", f"{self.bytes / 1e6:.2f} MB")]

    def __str__(self) -> str:
        return "\n".join([f"Wrote {self.out}", *(f"  {name:<12}{value}" for name, value in self.rows())])


class RunExport(Export, frozen=True, kw_only=True, omit_defaults=True):
    agents: int
    on_noise: bool
    """Whether the check used random observations, because the user's own world was not named."""
    checkpoint: CheckpointReport
    int8: Int8Effect | None = None

    def rows(self) -> Rows:
        pilots = "1 pilot" if self.agents == 1 else f"{self.agents:,} pilots"
        where = "on random observations, without --world" if self.on_noise else "over an episode"
        rows = [("checkpoint", self.checkpoint.summary), *super().rows()]
        rows.append(("messages", " and ".join(f"{size:,} bytes" for size in self.message_bytes) or "none"))
        if self.gap is not None:
            rows.append(("checked", f"{pilots} within {self.gap:.1g} of torch {where}"))
        effect = self.int8 or self.rounding
        return rows + effect.rows() if effect else rows


class ModuleExport(Export, frozen=True, kw_only=True):
    layers: list[list[str]]
    """For each exchange, the layers that read it."""
    state_bytes: int
    self_links: bool
    reversed_links: bool
    """Whether the network's receivers are edge_index[0], or the columns of its matrix."""
    agent_ticks: int
    """How many decisions of separate pilots were compared with the module's."""
    largest_swarm: int

    def rows(self) -> Rows:
        rows = [*super().rows(), ("exchanges", str(self.exchanges))]
        for number, (size, layers) in enumerate(zip(self.message_bytes, self.layers, strict=True), 1):
            rows.append((f"message {number}", f"{size:,} bytes, for {' and '.join(layers)}"))
        rows.append(("state", f"{self.state_bytes:,} bytes, starting at zero" if self.state_bytes else "none"))
        links = "with self-links" if self.self_links else "without self-links"
        rows.append(("graph", f"{links}, each link from receiver to sender" if self.reversed_links else links))
        swarms = f"{self.agent_ticks:,} decisions in swarms of up to {self.largest_swarm:,}"
        rows.append(("checked", f"separate pilots within {self.gap:.1g} of torch, over {swarms}"))
        return rows + self.rounding.rows() if self.rounding else rows


def describe_file(file: "PolicyFile", out: Path) -> dict[str, Any]:
    """The fields of a report that follow from the policy's file."""
    return {
        "out": str(out),
        "policy": file.id,
        "world": file.manifest.world.name,
        "bytes": len(file.content),
        "exchanges": file.manifest.exchanges,
        "message_bytes": file.manifest.message_bytes,
    }
