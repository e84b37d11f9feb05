"""Tells a fleet's power-ups apart in its nodes' records. Each power-up counts its ticks from 0 again."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .reader import RecordReader
from .schema import NodeHeader, TickSummary

SETTLING_TICKS = 8
"""A node that has just started has taken over the swarm's count after this many ticks."""


@dataclass
class NodePowerUp:
    """One node's part in one power-up of the fleet. It has several boots if the node restarted, as in a flash."""

    first_ticks: dict[int, int] = field(default_factory=dict)
    """For each boot id, the lowest tick that can be the swarm's. A new boot counts from 0 until it hears a peer."""
    boots_met: set[int] = field(default_factory=set)
    first_decision: int | None = None
    """The first tick at which the policy chose an action."""
    policy: str = ""
    """The id of the policy that made the last decision, or that was loaded last if none was made."""


PowerUp = dict[Path, NodePowerUp]
"""The nodes that were on together, by the folders of their records."""


def find_power_ups(node_folders: Iterable[Path]) -> list[PowerUp]:
    """Read these nodes' records, and return the fleet's power-ups, newest first."""
    histories = {}
    for folder in node_folders:
        steps = RecordReader(folder, NodeHeader, TickSummary).read()
        histories[folder] = split_at_power_ups((header, summary) for header, _, summary, _ in steps)
    return match_power_ups(histories)


def match_power_ups(node_histories: Mapping[Path, list[NodePowerUp]]) -> list[PowerUp]:
    """Put together the parts that the nodes had in the same power-up, newest first."""
    histories = {folder: list(history) for folder, history in node_histories.items()}
    power_ups = []
    while any(histories.values()):
        latest = {folder: history[-1] for folder, history in histories.items() if history}
        earlier_boots = {boot for history in histories.values() for part in history[:-1] for boot in part.first_ticks}
        # A vehicle that stayed off at the latest power-up has met only the others' earlier boots.
        together = {folder: part for folder, part in latest.items() if not part.boots_met & earlier_boots} or latest
        for folder in together:
            histories[folder].pop()
        power_ups.append(together)
    return power_ups


def split_at_power_ups(steps: Iterable[tuple[NodeHeader, TickSummary]]) -> list[NodePowerUp]:
    """One node's part in each power-up, oldest first."""
    found: list[NodePowerUp] = []
    last_tick = 0
    for header, steps_of_boot in itertools.groupby(steps, key=lambda step: step[0]):
        summaries = (summary for _, summary in steps_of_boot)
        settling = list(itertools.islice(summaries, SETTLING_TICKS))
        continues_the_count = settling[-1].tick - len(settling) >= last_tick
        if found and continues_the_count:
            found[-1].first_ticks[header.boot] = last_tick + 1
        else:
            found.append(NodePowerUp(first_ticks={header.boot: 0}))
        part = found[-1]
        if part.first_decision is None:
            part.policy = header.policy
        for summary in itertools.chain(settling, summaries):
            last_tick = summary.tick
            part.boots_met.update(summary.met)
            if not summary.held:
                part.policy = header.policy
                if part.first_decision is None:
                    part.first_decision = summary.tick
    return found
