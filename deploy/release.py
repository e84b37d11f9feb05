"""A release: the fleet file, the files that it names, a policy, and the code that flies it, all under one id."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..onboard.node import swarm_file
from ..onboard.node.swarm_file import Member, Swarm
from ..onboard.policy.world_spec import WorldSpec
from .addresses import RadioAddress
from .connection import VehicleConnection
from .fleet import Fleet
from .installer.parts import POLICY
from .keys import Keys
from .payload import Payload, onboard_code

FORMAT = 2
RECORDS_FOLDER = "../../records"
"""From a release's folder, so that the records outlive the release."""


class Release(Struct, frozen=True):
    """The description that is signed for one vehicle. The installer makes the release's files from it."""

    format: int
    id: str
    """The same on every vehicle, whatever its board."""
    policy_id: str
    policy: str
    """The SHA-256 of the policy file."""
    wheels: list[str]
    """The SHA-256 of the onboard code, and of each dependency's wheel."""
    swarm: str
    """The text of the node's swarm file."""
    names: list[str]
    """Every vehicle's name, by its agent number."""
    agent: int
    host: str
    """The IP address at which this vehicle's node listens."""
    key_sha256: str | None = None
    """Of this vehicle's secret key. Format 1 has neither this field nor the next."""
    groups: list[str | None] | None = None
    """Every vehicle's `group`, as the fleet file gave it."""
    modules: dict[str, str] = {}
    """The text of each of the user's Python files, by its name."""
    fleet_digest: str | None = None
    """A node gives this over the radio, where the whole description would be too long."""

    @property
    def has_old_node(self) -> bool:
        """A node of format 1 flies on `start` with no `confirm`, and cannot be told to overrule a silent peer."""
        return self.format == 1


class InstalledRelease(Struct, frozen=True):
    """A release as a vehicle reports it."""

    name: str
    """Of its folder on the vehicle. Unlike the id, it differs from one vehicle to the next."""
    description: Release | None
    """None if it is damaged, as is `self_test`."""
    self_test: dict[str, Any] | None
    """The report of `covey bench`, from when the release was staged."""
    has_address: bool
    """Whether the vehicle still has the IP address at which this release's node listens."""

    @property
    def id(self) -> str | None:
        return self.description.id if self.description else None


def installed_releases(vehicle: VehicleConnection) -> list[InstalledRelease]:
    """The vehicle's current release, then its previous one, as far as it has any."""
    return msgspec.convert(vehicle.installer.installed_releases(), list[InstalledRelease])


def swarm_text(fleet: Fleet, world: WorldSpec, radios: dict[str, RadioAddress], keys: Keys) -> str:
    """The swarm file, which is the same for every node of the fleet."""
    members = tuple(
        Member(
            address=radios[vehicle.name].url,
            key=keys.public_key(vehicle),
            group=group,
            autopilot=vehicle.autopilot,
            system_id=vehicle.system_id,
        )
        for vehicle, group in zip(fleet.vehicles, fleet.groups(world), strict=True)
    )
    swarm = Swarm(
        format=swarm_file.FORMAT,
        policy=POLICY,
        members=members,
        rate_hz=fleet.rate_hz,
        record=RECORDS_FOLDER,
        map=fleet.map,
        ground_station_key=keys.ground_station_key,
        transport=fleet.transport,
    )
    return msgspec.toml.encode(swarm).decode()


def describe_release(
    fleet: Fleet, name: str, swarm: str, payload: Payload, radios: dict[str, RadioAddress], secret_key: str
) -> Release:
    """The release for the vehicle with this name."""
    groups = [vehicle.group for vehicle in fleet.vehicles]
    shared = [
        onboard_code().sha256,
        payload.dependencies_id,
        payload.policy.id,
        swarm,
        fleet.names,
        groups,
        fleet.modules,
    ]
    return Release(
        format=FORMAT,
        id=hashlib.sha256(msgspec.json.encode(shared)).hexdigest()[:12],
        policy_id=payload.policy.id,
        policy=payload.policy_file.sha256,
        wheels=[file.sha256 for file in payload.code_files],
        swarm=swarm,
        names=fleet.names,
        agent=fleet.agent(name),
        host=radios[name].host,
        key_sha256=hashlib.sha256(secret_key.encode()).hexdigest(),
        groups=groups,
        modules=fleet.modules,
        fleet_digest=fleet_digest(fleet, radios),
    )


def fleet_digest(fleet: Fleet, radios: dict[str, RadioAddress]) -> str:
    """A hash of all that a release takes from the fleet file and the files that it names."""
    vehicles = [replace(vehicle, ssh="", radio=str(radios.get(vehicle.name))) for vehicle in fleet.vehicles]
    space = fleet.map
    if space:  # two workstations may round a site file's coordinates differently
        space = replace(space, users=tuple((round(x, 3), round(y, 3)) for x, y in space.users))
    settings = [vehicles, float(fleet.rate_hz), space, fleet.transport, fleet.modules]
    return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:16]
