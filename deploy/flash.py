"""`deploy flash`: installs a release on every vehicle, or on none."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.policy import policy_file
from .addresses import checked_radios, remember_hosts
from .connection import VehicleConnection
from .destinations import check_names, without
from .fleet import read_fleet
from .fleet_connection import FleetConnection, Progress, connect
from .keys import Keys, check_keys
from .payload import DEFAULT_POLICY, Payload, PayloadFile, build_payload, read_payload
from .probe import check_disarmed, probe_boards
from .release import InstalledRelease, describe_release, installed_releases, swarm_text
from .status import FleetStatus
from .switch import NONE_SWITCHED, Switch, if_interrupted, report_after_switch, switch_fleet
from .targets import Board, Platform, Target

SPARE_BYTES = 50 << 20
"""The disk space needed beyond what is sent: for Python's compiled files, engines and the first records."""


@dataclass(frozen=True)
class VehiclePlan:
    board: Board
    payload: Payload
    to_send: list[PayloadFile]
    """The payload's files that the vehicle lacks, or has damaged."""
    before: list[InstalledRelease]

    @property
    def bytes_to_send(self) -> int:
        return sum(len(file.content) for file in self.to_send)


@dataclass(frozen=True)
class FlashResult:
    policy_id: str
    plans: dict[str, VehiclePlan]
    status: FleetStatus | None = None
    """None after a dry run."""
    new_keys: Path | None = None
    """The keys' folder, if this flash made it."""


def flash(
    fleet_file: str | Path,
    policy: str | Path | None = None,
    *,
    target: Target,
    payload: Path | None = None,
    skip: Sequence[str] = (),
    assume_disarmed: Sequence[str] = (),
    dry_run: bool = False,
    progress: Progress | None = None,
) -> FlashResult:
    """Probe, send, stage, switch and report. Each step runs on all vehicles at once, and all must pass it."""
    steps = FlashSteps(fleet_file, policy, payload, target, assume_disarmed)
    fleet = steps.fleet
    with if_interrupted(NONE_SWITCHED), connect(without(fleet.vehicles, skip), progress) as connection:
        plans = steps.probe(connection, lock=not dry_run)
        if dry_run:
            return FlashResult(steps.policy.id, plans)
        keys = Keys(fleet)
        remember_hosts(fleet, steps.radios)
        steps.send(connection, plans)
        switches = steps.stage(connection, plans, keys)
        switch_fleet(connection, fleet, switches, assume_disarmed)
        status = report_after_switch(connection, fleet, steps.radios)
    return FlashResult(steps.policy.id, plans, status, keys.folder if keys.are_new else None)


class FlashSteps:
    """The steps of a flash that leave the running nodes alone. Making one checks all that needs no vehicle."""

    def __init__(
        self,
        fleet_file: str | Path,
        policy: str | Path | None,
        payload: Path | None,
        target: Target,
        assume_disarmed: Sequence[str],
    ) -> None:
        self._packed = read_payload(payload) if payload else None
        if self._packed and not policy:
            self.policy = self._packed.policy
        else:
            self.policy = policy_file.read(policy or DEFAULT_POLICY)
        self.fleet = read_fleet(fleet_file)
        self.fleet.check_policy(self.policy.manifest.world)
        check_names(self.fleet.vehicles, assume_disarmed)
        self.radios = checked_radios(self.fleet)
        self._target = target
        self._assume_disarmed = assume_disarmed

    def probe(self, connection: FleetConnection, lock: bool) -> dict[str, VehiclePlan]:
        """Refuse what cannot work, and find out what each vehicle lacks. Without `lock`, nothing is written on any."""
        boards = probe_boards(connection, self.radios, NONE_SWITCHED)

        def check(vehicle: VehicleConnection) -> Platform:
            platform = boards[vehicle.name].platform(self._target)
            if self._packed and self._packed.platform != platform:
                raise CoveyError(f"The board is {platform}, and the payload is for {self._packed.platform}.")
            vehicle.installer.find_free_port(self.radios[vehicle.name].host)  # refuses an address that it lacks
            return platform

        platforms = connection.require_of_each("Probing", check, NONE_SWITCHED)
        signers = connection.require_of_each("Probing", lambda each: each.installer.trusted_signer(), NONE_SWITCHED)
        check_keys(self.fleet, {name: signer for name, signer in signers.items() if signer is not None})
        payloads = {platform: self._payload_for(platform) for platform in set(platforms.values())}

        def plan(vehicle: VehicleConnection) -> VehiclePlan:
            if lock:
                vehicle.installer.lock()
            check_disarmed(vehicle, self._assume_disarmed)
            return _plan(vehicle, boards[vehicle.name], payloads[platforms[vehicle.name]])

        return connection.require_of_each("Comparing", plan, NONE_SWITCHED)

    def send(self, connection: FleetConnection, plans: dict[str, VehiclePlan]) -> None:
        def send_files(vehicle: VehicleConnection) -> None:
            for file in plans[vehicle.name].to_send:
                check_disarmed(vehicle, self._assume_disarmed)
                vehicle.installer.receive(file.sha256, content=file.content, unzip=file.is_code)

        connection.require_of_each("Sending", send_files, NONE_SWITCHED)

    def stage(self, connection: FleetConnection, plans: dict[str, VehiclePlan], keys: Keys) -> dict[str, Switch]:
        """Sign each vehicle's release, put it beside the running one, and run its self-test."""
        swarm = swarm_text(self.fleet, self.policy.manifest.world, self.radios, keys)

        def stage_release(vehicle: VehicleConnection) -> Switch:
            check_disarmed(vehicle, self._assume_disarmed)
            plan = plans[vehicle.name]
            secret_key = keys.secret_key(vehicle.destination)
            release = describe_release(self.fleet, vehicle.name, swarm, plan.payload, self.radios, secret_key)
            text = json.dumps(msgspec.to_builtins(release))  # This is ASCII, which a vehicle reads alike in any locale.
            staged = vehicle.installer.stage(text, keys.sign(text), keys.signer, secret_key)
            return Switch(staged, release, plan.before)

        return connection.require_of_each("Testing", stage_release, NONE_SWITCHED)

    def _payload_for(self, platform: Platform) -> Payload:
        if self._packed:
            return replace(self._packed, policy=self.policy)
        return build_payload(platform, self.policy)


def _plan(vehicle: VehicleConnection, board: Board, payload: Payload) -> VehiclePlan:
    missing = vehicle.installer.missing_parts([file.sha256 for file in payload.files])
    to_send = [file for file in payload.files if file.sha256 in missing]
    needed_bytes = sum(file.installed_bytes for file in to_send) + SPARE_BYTES
    if needed_bytes > board.free_bytes:
        raise CoveyError(
            f"The vehicle has {board.free_bytes >> 20} MB of disk free, and needs {needed_bytes >> 20} MB."
        )
    return VehiclePlan(board, payload, to_send, installed_releases(vehicle))
