"""Finds the records in a flight's folder, or in what `deploy logs` fetched, and puts them on one axis of ticks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ..onboard.errors import CoveyError
from ..onboard.files.writing import check_folder
from ..onboard.policy.loading import Policy, load_policy
from ..onboard.radio.model import Radio
from ..onboard.record.reader import Tail, read_world
from ..onboard.record.schema import (
    FETCHED_LOG,
    NODE_FOLDERS,
    POLICY_FILE,
    WORLD_FOLDER,
    NodeHeader,
    WorldHeader,
    node_folders,
)
from ..onboard.record.sorties import Brief, decode_brief, flights


class Step(NamedTuple):
    time: int | None
    """The world's tick if there is a world, or else the swarm's. None before the node has learnt it."""
    header: NodeHeader
    snapshot: bytes | None
    brief: Brief
    content: bytes


@dataclass
class NodeSource:
    folder: Path
    name: str | None
    has_world: bool
    boots: dict[int, int] | None = None
    """Those to show, each with its first tick that counts; None for all."""
    _offset: tuple[int, int] | None = None  # a boot, and the world's tick less its own
    _tail: Tail[NodeHeader] = field(init=False)

    def __post_init__(self) -> None:
        self._tail = Tail(self.folder, NodeHeader)

    @property
    def agent(self) -> int:
        return int(self.folder.name.rpartition("-")[2])

    def steps(self) -> Iterator[Step]:
        """Those that have come since the last call."""
        for header, snapshot, content in self._tail.read(lambda it: self.boots is None or it.boot in self.boots):
            brief: Brief = self._tail.decoded(decode_brief, content)
            time: int | None = brief.tick
            if self.has_world:
                if brief.sensed:
                    self._offset = header.boot, brief.sensed - brief.tick
                time = brief.tick + self._offset[1] if self._offset and self._offset[0] == header.boot else None
            elif self.boots and brief.tick < self.boots[header.boot]:
                time = None
            yield Step(time, header, snapshot, brief, content)


class Sources:
    def __init__(self, folder: Path, sortie: int = 1) -> None:
        """`sortie` counts back through the fleet's power-ups, in records that have no world."""
        check_folder(folder)
        self.folder, self.sorties = folder, 1
        self.first_decision: int | None = None
        self.nodes: dict[Path, NodeSource] = {}
        self._policies: dict[Path, Policy] = {}
        self.world: WorldHeader | None = next(read_world(folder / WORLD_FOLDER), (None,))[0]
        self.radio = self.world.radio if self.world else Radio()
        self.look()
        if not self.nodes:
            raise CoveyError(f"{folder} holds no node's record. Give a folder of `covey hil --out` or `deploy logs`.")
        if not self.world:
            found = list(flights(self.nodes))
            self.sorties, flown = len(found), found[sortie - 1] if sortie <= len(found) else {}
            for place, node in self.nodes.items():
                node.boots = flown[place].boots if place in flown else {}
            self.first_decision = min(
                (it.first_decision for it in flown.values() if it.first_decision is not None), default=None
            )
        if sortie > self.sorties:
            raise CoveyError(f"{folder} has no sortie {sortie}. Its earliest is {self.sorties}.")
        self.spec = self.world.world if self.world else self.policy(next(iter(self.nodes.values()))).manifest.world

    def look(self) -> None:
        for place in node_folders(self.folder):
            if place in self.nodes:
                continue
            fetched = (place.parent / FETCHED_LOG).exists()
            node = NodeSource(place, unquote(place.parent.resolve().name) if fetched else None, bool(self.world))
            for other in (other for other in self.nodes.values() if other.agent == node.agent):
                raise CoveyError(f"{other.folder} and {place} are both agent {node.agent}. Move the older one away.")
            self.nodes[place] = node

    def policy(self, node: NodeSource) -> Policy:
        """Vehicles' files are mostly the same, and then share their weights."""
        path = node.folder.parent / POLICY_FILE
        if path not in self._policies:
            content = path.read_bytes() if path.is_file() else None
            same = (policy for policy in self._policies.values() if policy.file.content == content)
            self._policies[path] = next(same, None) or load_policy(path)
        return self._policies[path]


def is_flight(folder: Path) -> bool:
    return any(folder.glob(NODE_FOLDERS)) or any(folder.glob(f"*/{FETCHED_LOG}")) or (folder / WORLD_FOLDER).is_dir()
