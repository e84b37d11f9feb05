"""A fleet's keys, made on first use in a private folder beside its file."""

import fcntl
import subprocess

import zmq

from ..onboard.errors import CoveyError
from ..onboard.radio.sockets import make_key
from .fleet import Fleet, Vehicle
from .installer.releases import NAMESPACE


class Keys:
    def __init__(self, fleet: Fleet) -> None:
        self.folder = fleet.keys_folder
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._signing = self.folder / "signing"
        with (self.folder / ".gitignore").open("w") as ignore:
            fcntl.flock(ignore, fcntl.LOCK_EX)  # two first flashes at once must end with the same keys
            ignore.write("*\n")
            if not self._signing.exists():
                self._keygen("-q", "-t", "ed25519", "-N", "", "-C", "covey")
            for vehicle in fleet.vehicles:
                if not (path := self.folder / f"{vehicle.file_name}.key").exists():
                    make_key(path)
        self.signer = self._keygen("-y").strip()

    def secret(self, vehicle: Vehicle) -> str:
        return (self.folder / f"{vehicle.file_name}.key").read_text().strip()

    def public(self, vehicle: Vehicle) -> str:
        return zmq.curve_public(self.secret(vehicle).encode()).decode()

    def sign(self, text: str) -> str:
        return self._keygen("-Y", "sign", "-n", NAMESPACE, text=text)

    def _keygen(self, *flags: str, text: str = "") -> str:
        command = ["ssh-keygen", *flags, "-f", str(self._signing.absolute())]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if done.returncode:
            raise CoveyError(f"ssh-keygen cannot use {self._signing}: {' '.join(done.stderr.split()[-30:])}")
        return done.stdout
