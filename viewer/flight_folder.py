"""What a flight's folder, or the folder that `deploy logs` fetched, says about the flight as a whole."""

from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

from ..onboard.policy.world_spec import WorldSpec
from ..onboard.radio.model import Radio
from ..onboard.record.flown_policies import FlownPolicies
from ..onboard.record.reader import (
    find_node_folders,
    has_world,
    read_world,
    require_node_folders,
    vehicle_folders,
    was_fetched,
)
from ..onboard.record.schema import NODE_FOLDERS, WORLD_FOLDER, WorldRecord

MOST_AGENTS_NAMED = 10


class FlightFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        require_node_folders(self.path)
        self.policies = FlownPolicies(self.path)
        self.world: WorldSpec | None = None
        """The simulated world. Records from vehicles have none."""
        self.radio = Radio()
        self.has_positions = True
        first_step = next(read_world(self.path / WORLD_FOLDER), None) if has_world(self.path) else None
        if first_step:
            header, record = first_step
            self.world = header.world
            self.radio = header.radio
            self.has_positions = _has_positions(header.world, record)

    def node_folders(self) -> list[Path]:
        """More may appear while the flight is being recorded."""
        return find_node_folders(self.path)

    def spec_for(self, policy_id: str) -> WorldSpec | None:
        """The world in which this policy's ticks were flown, or None if the folder does not say."""
        if self.world:
            return self.world
        file = self.policies.file(policy_id)
        return file.manifest.world if file else None

    def missing_agents(self, recorded: Collection[int], heard: Iterable[int]) -> list[int]:
        """The agents that the flight must have had, and that are not among the `recorded` ones."""
        agents = self.world.agents if self.world else max(recorded, default=0)
        return sorted({*range(agents), *heard}.difference(recorded))

    def describe_omissions(self, missing_agents: list[int], missing_policies: Iterable[str]) -> list[str]:
        """Sentences that tell the user what is not in the folder."""
        sentences = []
        if missing_agents:
            sentences.append(_describe_missing_agents(missing_agents))
        for vehicle in vehicle_folders(self.path):
            if not find_node_folders(vehicle):
                sentences.append(f"No record was fetched from the vehicle {_name_of(vehicle)}.")
        return sentences + [self.policies.describe_missing(policy_id) for policy_id in missing_policies]


def is_flight(folder: Path) -> bool:
    return any(folder.glob(NODE_FOLDERS)) or bool(vehicle_folders(folder)) or (folder / WORLD_FOLDER).is_dir()


def vehicle_name(node_folder: Path) -> str | None:
    """The name in the fleet file, if `deploy logs` fetched this record."""
    return _name_of(node_folder.parent) if was_fetched(node_folder) else None


def _name_of(vehicle_folder: Path) -> str:
    return unquote(vehicle_folder.resolve().name)


def _has_positions(world: WorldSpec, first_step: WorldRecord) -> bool:
    """Older records have no such flag. A world that gave no positions has all its agents at (0, 0) in them."""
    all_at_zero = all(position == (0, 0) for position in first_step.positions)
    return world.has_positions and not (world.metric == "given" and all_at_zero)


def _describe_missing_agents(agents: list[int]) -> str:
    if len(agents) == 1:
        return f"The record of agent {agents[0]} is missing."
    listed = ", ".join(map(str, agents[:MOST_AGENTS_NAMED]))
    if len(agents) > MOST_AGENTS_NAMED:
        listed += f" and {len(agents) - MOST_AGENTS_NAMED} more"
    return f"The records of agents {listed} are missing."
