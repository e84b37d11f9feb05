"""Tells a fleet's power-ups apart in its nodes' records. Each power-up counts its ticks from 0 again."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .reader import RecordReader, was_fetched
from .schema import NodeHeader, TickSummary, segments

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

    def has_met(self, other: "NodePowerUp") -> bool:
        return not self.boots_met.isdisjoint(other.first_ticks)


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
        together = _one_record_per_vehicle(together)
        for folder in together:
            histories[folder].pop()
        power_ups.append(together)
    return power_ups


def _one_record_per_vehicle(candidates: PowerUp) -> PowerUp:
    """A vehicle whose agent number was changed has two records, and both end in a latest power-up. Keep the later."""

    def last_segment(swarm: PowerUp) -> int:
        return max(int(segments(folder)[-1].stem) for folder in swarm)

    def vehicles(swarm: PowerUp) -> set[Path]:
        return {folder.parent if was_fetched(folder) else folder for folder in swarm}

    if len(vehicles(candidates)) == len(candidates):
        return candidates
    kept: PowerUp = {}
    for swarm in sorted(_split_by_meetings(candidates), key=last_segment, reverse=True):
        if not vehicles(swarm) & vehicles(kept):
            kept |= swarm
    return kept


def _split_by_meetings(parts: PowerUp) -> list[PowerUp]:
    """Group the nodes that heard each other, directly or through others."""
    swarms: list[PowerUp] = []
    for folder, part in parts.items():
        joined = {folder: part}
        apart = []
        for swarm in swarms:
            if any(part.has_met(other) or other.has_met(part) for other in swarm.values()):
                joined |= swarm
            else:
                apart.append(swarm)
        swarms = [*apart, joined]
    return swarms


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
