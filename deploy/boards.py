"""Flashed boards as nodes of a `covey hil` flight. Each runs one further node; its service is left alone."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.node.swarm_file import Swarm
from ..onboard.policy.backends import FASTEST
from .addresses import radio
from .crew import Crew, connect
from .flash import take
from .fleet import Fleet, read_fleet
from .link import Link
from .logs import fetch_records

GROUNDED = "The flight did not start."


class Boards:
    """They fly as agents 0, 1, ..., in the fleet file's order."""

    def __init__(self, crew: Crew, fleet: Fleet, policy: str, assumed: set[str]) -> None:
        def probe(link: Link) -> tuple[str, str]:
            found = [release["policy"] for release in take(link, assumed)][:1]
            if found != [policy]:
                has = f"the policy {found[0]}" if found else "no release"
                raise CoveyError(f"It has {has}, and this flight is of {policy}. Flash it, or name its policy.")
            host = radio(fleet, link.vehicle)[0]
            return f"tcp://{host}:{link.call('free_port', host=host)}", link.call("board")["client"]

        self._crew = crew
        probed = list(crew.require("Probing", probe, GROUNDED).values())
        self.addresses, self.host = [address for address, _ in probed], probed[0][1]

    def start(self, swarm: Swarm, secrets: list[str]) -> None:
        text = msgspec.toml.encode(
            msgspec.structs.replace(swarm, record=swarm.record and "records", backend=FASTEST)
        ).decode()
        links = self._crew.links
        self._crew.require(
            "Starting",
            lambda it: it.call("fly", swarm=text, agent=links.index(it), secret=secrets[links.index(it)]),
            GROUNDED,
        )

    def trouble(self, agent: int) -> str | None:
        link = self._crew.links[agent]
        try:
            trouble = link.call("trouble")
        except CoveyError as error:
            trouble = f"is out of reach. {error}"
        return f"({link.vehicle.name}) {trouble}" if trouble else None

    def stop(self, record: Path | None) -> None:
        """A board that is out of reach ends its node by itself."""

        def land(link: Link) -> None:
            link.call("land")
            if record:
                fetch_records(link, record)

        self._crew.attempt("Landing", land)


@contextlib.contextmanager
def connect_boards(fleet_file: Path, policy_id: str, assume_disarmed: Sequence[str] = ()) -> Iterator[Boards]:
    """Connect to a fleet's boards, and check that each is disarmed and has this policy."""
    fleet = read_fleet(fleet_file)
    with connect(fleet.vehicles) as crew:
        yield Boards(crew, fleet, policy_id, fleet.named(list(assume_disarmed)))
