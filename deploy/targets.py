"""Which boards Covey installs on."""

from typing import Literal

from msgspec import Struct

from ..onboard.errors import CoveyError

Target = Literal["jetson", "linux"]

JETPACK_OF_L4T = {32: 4, 34: 5, 35: 5, 36: 6, 38: 7, 39: 7}
"""By the major version of L4T, which is NVIDIA's Linux for Jetsons."""
PYTHON_OF_JETPACK = {6: "3.10", 7: "3.12"}
MACHINES = ("aarch64", "x86_64")
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
OLDEST_L4T = (36, 4)
OLDEST_PYTHON = (3, 10)
OLDEST_GLIBC = (2, 28)


class Platform(Struct, frozen=True):
    """What decides which wheels a board needs."""

    machine: str
    python: str
    jetpack: int | None = None

    def __str__(self) -> str:
        system = f"JetPack {self.jetpack}" if self.jetpack else "Linux"
        return f"{system} on {self.machine} with Python {self.python}"


def jetson_platform(jetpack: int) -> Platform:
    if jetpack not in PYTHON_OF_JETPACK:
        raise CoveyError(
            f"JetPack {jetpack} is not supported: Covey needs Python 3.10 and TensorRT 10.3, and JetPack 5 has 3.8 and "
            "8.5. Use JetPack 6.1 or later."
        )
    return Platform("aarch64", PYTHON_OF_JETPACK[jetpack], jetpack)


def all_platforms() -> list[Platform]:
    linuxes = [Platform(machine, python) for machine in MACHINES for python in PYTHONS]
    return [*linuxes, *map(jetson_platform, PYTHON_OF_JETPACK)]


def choose_platform(target: Target, jetpack: int | None, machine: str | None, python: str | None) -> Platform:
    """The platform that the flags of `deploy pack` describe."""
    for flag, value, its_target in (
        ("jetpack", jetpack, "jetson"),
        ("machine", machine, "linux"),
        ("python", python, "linux"),
    ):
        if value and target != its_target:
            raise CoveyError(f"--{flag} is for --target {its_target}, not {target}. Leave it out.")
    if target == "jetson":
        return jetson_platform(jetpack or 6)
    return Platform(machine or "aarch64", python or "3.10")


class Board(Struct, frozen=True):
    """A vehicle's computer, as the installer describes it."""

    model: str
    machine: str
    l4t: tuple[int, int] | None
    python: tuple[int, int]
    glibc: tuple[int, ...]
    free_bytes: int
    root: bool
    """Whether the SSH user is root."""
    systemd: bool
    client: str
    """The workstation's address, as the board sees it."""
    identity: str = ""
    """The same for every login to one board."""
    home: str = ""

    def platform(self, target: Target) -> Platform:
        """Raises CoveyError if Covey cannot work on this board."""
        platform = self._jetson_platform() if target == "jetson" else Platform(self.machine, self._python_version)
        if self.python < OLDEST_PYTHON:
            raise CoveyError(f"The board's python3 is {self._python_version}, and Covey needs 3.10 or later.")
        if self.machine not in MACHINES or self.glibc < OLDEST_GLIBC:
            raise CoveyError(
                f"The board is {self.model}, and Covey needs 64-bit Arm or x86 Linux with glibc 2.28 or later."
            )
        if self.root:
            raise CoveyError("The login is root's, and the node must not run as root. Use another user in `ssh`.")
        if not self.systemd:
            raise CoveyError("The board has no systemd for this user, which the node needs: `systemctl --user` fails.")
        return platform

    @property
    def _python_version(self) -> str:
        return ".".join(map(str, self.python))

    def _jetson_platform(self) -> Platform:
        if self.l4t is None:
            raise CoveyError(
                f"The board is no Jetson ({self.model}): it has no /etc/nv_tegra_release. Use --target linux."
            )
        if self.l4t[0] not in JETPACK_OF_L4T:
            raise CoveyError(f"The board runs L4T R{self.l4t[0]}, which Covey does not know. Use --target linux.")
        platform = jetson_platform(JETPACK_OF_L4T[self.l4t[0]])
        if self.l4t < OLDEST_L4T:
            raise CoveyError("The board runs JetPack 6.0, whose TensorRT 8.6 is too old. Use JetPack 6.1 or later.")
        if (platform.machine, platform.python) != (self.machine, self._python_version):
            raise CoveyError(
                f"The board's python3 is {self._python_version} on {self.machine}, where Covey expects {platform}."
            )
        return platform
