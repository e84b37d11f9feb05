"""A fleet's keys, which its first flash makes in a private folder beside the fleet file."""

import fcntl
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..onboard.errors import CoveyError
from ..onboard.files.writing import write_atomically
from ..onboard.node.swarm_file import Swarm
from ..onboard.radio.keys import make_key, read_key_pair
from .destinations import Destination
from .fleet import Fleet
from .installer.releases import SIGNATURE_NAMESPACE
from .installer.system import last_line
from .roster import GROUND_STATION_KEY, ROSTER_FILE, Roster, RosterEntry

if TYPE_CHECKING:
    from .release import Release

SIGNING_KEY = "signing"


class Keys:
    """The key that signs the fleet's releases, and the keys for the radio. Any that is missing is made."""

    def __init__(self, fleet: Fleet) -> None:
        self.folder = fleet.keys_folder
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with (self.folder / ".gitignore").open("w") as ignore_file:
            fcntl.flock(ignore_file, fcntl.LOCK_EX)  # Two first flashes at once must end with the same keys.
            ignore_file.write("*\n")
            self.are_new = not (self.folder / SIGNING_KEY).exists()
            if self.are_new:
                _ssh_keygen(self.folder, "-q", "-t", "ed25519", "-N", "", "-C", "covey")
            radio_key_files = [_radio_key_file(self.folder, vehicle) for vehicle in fleet.vehicles]
            for key_file in [*radio_key_files, self.folder / GROUND_STATION_KEY]:
                if not key_file.exists():
                    make_key(key_file)
        self.signer = _signer(self.folder)

    def secret_key(self, vehicle: Destination) -> str:
        return _radio_key_file(self.folder, vehicle).read_text().strip()

    def public_key(self, vehicle: Destination) -> str:
        return read_key_pair(_radio_key_file(self.folder, vehicle)).public.decode()

    @property
    def ground_station_key(self) -> str:
        """The public one."""
        return read_key_pair(self.folder / GROUND_STATION_KEY).public.decode()

    def sign(self, text: str) -> str:
        return _ssh_keygen(self.folder, "-Y", "sign", "-n", SIGNATURE_NAMESPACE, stdin=text)


def write_roster(fleet: Fleet, release: "Release") -> None:
    """Tell the ground station where the nodes of this release listen. After a rollback the fleet file does not."""
    if not fleet.keys_folder.is_dir():  # A rollback needs no keys.
        return
    swarm = msgspec.toml.decode(release.swarm, type=Swarm)
    ssh_by_name = {vehicle.name: vehicle.ssh for vehicle in fleet.vehicles}
    entries = [
        RosterEntry(name, ssh_by_name.get(name, ""), member.address.partition("://")[2], member.key or "")
        for name, member in zip(release.names, swarm.members, strict=True)
    ]
    write_atomically(fleet.keys_folder / ROSTER_FILE, msgspec.json.encode(Roster(entries, swarm.transport)))


def check_keys(fleet: Fleet, trusted_signers: Mapping[str, str]) -> None:
    """Refuse to make new keys for a fleet that has some, or to sign with a key that a vehicle would refuse.

    `trusted_signers` has the public key that each vehicle trusts, for those that have been flashed before.
    """
    folder = fleet.keys_folder
    has_keys = (folder / SIGNING_KEY).exists()
    own_signer = _signer(folder) if has_keys else None
    for name, trusted in trusted_signers.items():
        if own_signer is None or not _same_key(own_signer, trusted):
            raise _wrong_keys(fleet, name, trusted)
    if has_keys:
        return
    for other in _other_keys_folders(fleet):
        has_fleet_file = any(path != other for path in other.parent.iterdir() if path.stem == other.stem)
        if not has_fleet_file and any(_radio_key_file(other, vehicle).exists() for vehicle in fleet.vehicles):
            raise CoveyError(
                f"There is no {folder}, but {other} has keys for these vehicles and no fleet file beside it. If you "
                f"renamed the fleet file, rename {other} to {folder}. If this is a new fleet, move {other} away."
            )


def _wrong_keys(fleet: Fleet, name: str, trusted: str) -> CoveyError:
    folder = fleet.keys_folder
    cause = f"{folder} has another" if (folder / SIGNING_KEY).exists() else f"there is none in {folder}"
    cure = (
        f"Copy the keys folder of that flash to {folder}. If it is lost, remove ~/covey/signers on each vehicle, and "
        "flash again."
    )
    for other in _other_keys_folders(fleet):
        if _same_key((other / f"{SIGNING_KEY}.pub").read_text(errors="replace"), trusted):
            cure = f"That key is in {other}. If you renamed or copied the fleet file, make {folder} a copy of {other}."
    return CoveyError(
        f"{name} refuses a release that is not signed with the key of its first flash, and {cause}. {cure} "
        "No keys were made, and no vehicle was switched."
    )


def _other_keys_folders(fleet: Fleet) -> list[Path]:
    public_keys = fleet.path.parent.glob(f"*.keys/{SIGNING_KEY}.pub")
    return sorted(path.parent for path in public_keys if path.parent != fleet.keys_folder)


def _same_key(one: str, other: str) -> bool:
    """An OpenSSH public key is its type, its bytes, and a comment."""
    return one.split()[:2] == other.split()[:2]


def _radio_key_file(folder: Path, vehicle: Destination) -> Path:
    return folder / f"{vehicle.file_name}.key"


def _signer(folder: Path) -> str:
    """The public half of the signing key."""
    return _ssh_keygen(folder, "-y").strip()


def _ssh_keygen(folder: Path, *flags: str, stdin: str = "") -> str:
    key = folder / SIGNING_KEY
    process = subprocess.run(
        ["ssh-keygen", *flags, "-f", str(key.absolute())], input=stdin, capture_output=True, text=True
    )
    if process.returncode:
        raise CoveyError(f"ssh-keygen cannot use {key}: {last_line(process.stderr)}")
    return process.stdout
