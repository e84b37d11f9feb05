"""Decides which stage computes each node, and what each exchange must carry."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx  # type: ignore[import-untyped]
import torch

from .aggregation import Aggregation
from .layout import OWN, SLOTS
from .nodes import Adjacency, Input, Operation, Read, TensorNode
from .refusal import NotExportable, wrong_direction


@dataclass
class StagePlan:
    hears: list[TensorNode] = field(default_factory=list)
    """What each slot of the exchange before this stage holds, side by side."""
    takes: list[TensorNode] = field(default_factory=list)
    """The agent's own values that earlier stages computed."""
    computes: list[Read] = field(default_factory=list)
    """In an order in which each comes after all that it reads."""
    keeps: list[TensorNode] = field(default_factory=list)
    """The agent's own values that later stages take."""
    results: list[TensorNode] = field(default_factory=list)
    """The parts of the next message, or in the last stage the output and the next state."""

    @property
    def message_length(self) -> int:
        """Of the message that this stage hears. An empty one holds a zero: its arrival is all that it tells."""
        return max(1, sum(node.layout.row_size for node in self.hears))

    @property
    def layers(self) -> list[str]:
        """Those that read the exchange before this stage."""
        return list(dict.fromkeys(node.place.layer for node, _ in self.computes if _aggregates(node)))


class _Needs(NamedTuple):
    """The nearest values of single agents that a node is computed from."""

    own: list[TensorNode]
    neighbours: list[TensorNode]


def plan_stages(outputs: list[TensorNode]) -> list[StagePlan]:
    """One more stage than there are exchanges."""
    return _Planner(outputs).stages


class _Planner:
    def __init__(self, outputs: list[TensorNode]) -> None:
        self._needs: dict[TensorNode, _Needs] = {}
        self._earliest: dict[TensorNode, int] = {}
        """The first stage that can compute each of the agent's own values."""
        self._own_values = [node for node, _ in _in_order([_own(node) for node in outputs], self._all_sources)]
        for node in self._own_values:
            self._earliest[node] = self._earliest_stage(node)
        self._wanted_by_neighbours = {each for needs in self._needs.values() for each in needs.neighbours}
        self.stages = [StagePlan() for _ in range(max(self._earliest[node] for node in outputs) + 1)]
        self.stages[-1].results = outputs
        for number in reversed(range(len(self.stages))):
            self._fill(number)

    def _all_sources(self, read: Read) -> list[Read]:
        node = read.node
        needs = self._needs[node] = _find_needs(node)
        if needs.neighbours and not node.place.in_graph_layer:
            raise NotExportable(
                node.place,
                f"`{node.operation}` reads the agent's neighbours, but this is not a PyG layer, and is not named in "
                "`layers`. If it is meant to use the radio, name it, as in layers=[network.attend].",
            )
        return [_own(each) for each in needs.own + needs.neighbours]

    def _earliest_stage(self, node: TensorNode) -> int:
        needs = self._needs[node]
        own = [self._earliest[each] for each in needs.own]
        heard = [self._earliest[each] + 1 for each in needs.neighbours]
        return max([int(_aggregates(node)), *own, *heard])

    def _fill(self, number: int) -> None:
        """Later stages have been filled, so this one's results and what it must keep are known."""
        stage = self.stages[number]
        roots = [_own(node) for node in stage.results + stage.keeps]
        taken = self._taken_from_earlier(number)
        own_reads = _in_order(roots, lambda read: [] if read.node in taken or _is_heard(read) else _sources(read))
        stage.hears = _smallest_message([read.node for read in own_reads if _is_heard(read)])
        given = {Read(node, (SLOTS,)) for node in stage.hears} | {_own(node) for node in taken}
        reads = _in_order(roots, lambda read: [] if read in given else _sources(read))
        stage.takes = [node for node, parts in reads if node in taken and parts == (OWN,)]
        stage.computes = [read for read in reads if read not in given and not isinstance(read.node, Input)]
        for node in stage.takes:
            if node not in (keeps := self.stages[self._earliest[node]].keeps):
                keeps.append(node)
        if number:
            self.stages[number - 1].results = stage.hears

    def _taken_from_earlier(self, number: int) -> set[TensorNode]:
        """The agent's own values that this stage takes from earlier ones, if it needs them.

        A message may be lost in one exchange and not in the next. So a count of neighbours, or the sum under a
        softmax, is computed anew wherever this exchange's messages are enough for it. A mean then always divides by
        the number of messages that it added up.
        """
        heard = {
            each for node in self._own_values if self._earliest[node] == number for each in self._needs[node].neighbours
        }
        earlier = [node for node in self._own_values if node.sensed and self._earliest[node] < number]
        renewed: set[TensorNode] = set()
        for node in earlier:
            needs = self._needs[node]
            if _aggregates(node):
                renewable = heard.issuperset(needs.neighbours)
            else:
                after_exchange = [each for each in needs.own if self._earliest[each]]
                renewable = bool(after_exchange) and renewed.issuperset(after_exchange)
            if renewable and node not in self._wanted_by_neighbours:
                renewed.add(node)
        return set(earlier) - renewed


def _find_needs(node: TensorNode) -> _Needs:
    def is_single(read: Read) -> bool:
        return read.node.per_agent and read.node.sensed

    nearest = _in_order(_sources(_own(node)), lambda read: [] if is_single(read) else _sources(read))
    own = [read.node for read in nearest if is_single(read) and read.parts == (OWN,)]
    return _Needs(own, [read.node for read in nearest if _is_heard(read)])


def _smallest_message(wanted: list[TensorNode]) -> list[TensorNode]:
    """The fewest numbers from which a receiver can compute the `wanted` values of a neighbour.

    This is a minimum cut between the values that only the sender has and those that the receiver wants. Of equal
    cuts, networkx gives the one nearest to the receiver, which then has the least to compute.
    """
    if not wanted:
        return []
    flow = networkx.DiGraph()
    reads = _in_order([_own(node) for node in wanted], lambda read: _sensed_sources(read.node))
    for node, _ in reads:
        sources = _sensed_sources(node)
        fits_float32 = node.dtype in (torch.float32, torch.bool) or not sources
        flow.add_edge((node, "made"), (node, "used"), **({"capacity": node.layout.row_size} if fits_float32 else {}))
        flow.add_edges_from(((each.node, "used"), (node, "made")) for each in sources)
        if not sources:
            flow.add_edge("sender", (node, "made"))
    flow.add_edges_from(((node, "used"), "receiver") for node in wanted)
    _, (at_sender, _) = networkx.minimum_cut(flow, "sender", "receiver")
    return [node for node, _ in reads if (node, "made") in at_sender and (node, "used") not in at_sender]


def _sensed_sources(node: TensorNode) -> list[Read]:
    """What a receiver would need to compute this value of a neighbour. None means that only the sender can."""
    sources = _sources(_own(node))
    if _aggregates(node) or any(len(source.parts) > 1 for source in sources):
        return []
    return [source for source in sources if source.node.sensed]


def _sources(read: Read) -> list[Read]:
    sources = read.node.reads(read.parts)
    for node, parts in sources:
        if isinstance(node, Adjacency) and node.is_read_backwards(parts):
            raise wrong_direction(read.node.place, read.node.operation)
    return sources


def _own(node: TensorNode) -> Read:
    return Read(node, (OWN,) * len(node.layout.axes))


def _is_heard(read: Read) -> bool:
    return read.node.per_agent and read.node.sensed and read.parts[0].per_slot


def _aggregates(node: TensorNode) -> bool:
    return isinstance(node, Aggregation) or (isinstance(node, Operation) and node.aggregates)


def _in_order(roots: Iterable[Read], sources: Callable[[Read], list[Read]]) -> list[Read]:
    """The roots and all that they come from, each after its sources. A deep network would overflow a recursion."""
    ordered: list[Read] = []
    seen: set[Read] = set()
    stack: list[tuple[Read | None, Iterator[Read]]] = [(None, iter(roots))]
    while stack:
        read, remaining = stack[-1]
        source = next(remaining, None)
        if source is None:
            stack.pop()
            if read is not None:
                ordered.append(read)
        elif source not in seen:
            seen.add(source)
            stack.append((source, iter(sources(source))))
    return ordered
