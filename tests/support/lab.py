"""Vehicles that are real sshd servers, each with its own home and, where the machine allows, its own network namespace.

Under root they run as a user that exists only in their own mount namespace.
"""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
from shell import wait_for

IS_ROOT = os.geteuid() == 0
UID = 54321
USER = "pilot" if IS_ROOT else getpass.getuser()
PYTHON = "/usr/bin/python3"
LOGIN_SCRIPT = "printf 'Welcome aboard'\n"

CUSTOMISATION = """
import os, pathlib, select, sys, time
if "FAKETIME" in os.environ:  # libfaketime 0.9.10 breaks the call that time.sleep makes.
    time.sleep = lambda seconds: select.select([], [], [], seconds)
if "--control" in sys.orig_argv:  # A node with no autopilot is armed by a file.
    from covey.onboard.node.vehicle import Grounded
    Grounded.report = lambda self: {"armed": (pathlib.Path.home() / "armed").exists()}
"""


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def keygen(path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path.with_suffix(".pub").read_text()


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class SshVehicle:
    def __init__(self, lab, name, etc, real_systemd):
        number = len(lab.vehicles)
        self.name = name
        self.folder = lab.folder / str(number)
        self.home = self.folder / "home"
        self.host, self.in_namespace = lab.new_host(number)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._make_files(lab, real_systemd)
        command = ["/usr/sbin/sshd", "-D", "-E", self.folder / "sshd.log", "-f", self._configure_sshd(lab)]
        if IS_ROOT:
            command = [*self._as_own_user(etc, real_systemd), *command]
        self.sshd = psutil.Popen(list(map(str, command)))
        wait_for(self._listens, 30)

    @property
    def table(self):
        """The vehicle's table in a fleet file."""
        return f'[[vehicle]]\nname = {json.dumps(self.name)}\nssh = "{USER}@{self.host}:{self.port}"\n'

    def release_folder(self, number=0):
        """The current release's, or with 1 the previous one's."""
        return self.home / "covey/releases" / (self.home / "covey/active").read_text().split()[number]

    def set_python(self, command):
        """Choose what `python3` runs on this vehicle."""
        write_script(self.folder / "bin/python3", f'exec {command} "$@"')

    def run_as_root(self, *command):
        """In the vehicle's own mount and network namespaces."""
        assert self.in_namespace
        return run("nsenter", "--mount", "--net", "--target", self.sshd.pid, *command)

    def installers(self):
        """The processes of the vehicle's SSH sessions that run the installer."""
        found = []
        for process in self.sshd.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "-I" in process.cmdline():
                    found.append(process)
        return found

    def node(self):
        return psutil.Process(int((self.home / "node.pid").read_text()))

    def close(self):
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            self.node().kill()
        for process in [*self.sshd.children(recursive=True), self.sshd]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.sshd.wait()

    def _make_files(self, lab, real_systemd):
        for folder in self.home, self.folder / "bin", self.folder / "etc":
            folder.mkdir(parents=True)
        fake_tools = ["loginctl"] if real_systemd else ["systemctl", "loginctl", "journalctl"]
        for tool in fake_tools:
            (self.folder / "bin" / tool).symlink_to(lab.folder / "systemd.py")
        self.set_python(PYTHON)
        version = run(PYTHON, "-c", "import sys; print('%d.%d' % sys.version_info[:2])").strip()
        site_packages = self.home / f".local/lib/python{version}/site-packages"
        site_packages.mkdir(parents=True)
        (site_packages / "usercustomize.py").write_text(CUSTOMISATION)
        (self.home / ".bashrc").write_text(LOGIN_SCRIPT)

    def _configure_sshd(self, lab):
        """A vehicle with a network namespace listens on all its addresses there, so that a test can give it another."""
        lab.trust(self.host, self.port, keygen(self.folder / "host"))
        settings = {
            "ListenAddress": f"{'0.0.0.0' if self.in_namespace else self.host}:{self.port}",
            "HostKey": self.folder / "host",
            "PidFile": "none",
            "AuthorizedKeysFile": lab.folder / "id.pub",
            "StrictModes": "no",
            "UsePAM": "no",
            "SetEnv": f"HOME={self.home} PATH={self.folder}/bin:/usr/bin:/bin XDG_RUNTIME_DIR=/run/user/{UID}",
        }
        config = self.folder / "sshd_config"
        config.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        return config

    def _as_own_user(self, etc, real_systemd):
        """The words that run a command in the vehicle's namespaces, as its user."""
        etc = {"passwd": f"{USER}:*:{UID}:{UID}::{self.home}:/bin/bash\n"} | etc
        for file, text in etc.items():
            (self.folder / "etc" / file).write_text(text)
        run("chown", "-R", f"{UID}:{UID}", self.folder)
        become = f"setpriv --reuid={UID} --regid={UID} --clear-groups"
        namespaces = ["--mount"]
        if real_systemd:
            (self.folder / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
            become = f"sh {Path(__file__).with_name('boot_systemd.sh')} {UID} {self.home} {become}"
            namespaces += ["--cgroup", "--pid", "--mount-proc", "--kill-child"]
        script = f'mount -t overlay overlay -o lowerdir={self.folder}/etc:/etc /etc && exec {become} "$@"'
        return [*self.in_namespace, "unshare", *namespaces, "sh", "-c", script, "sh"]

    def _listens(self):
        log = self.folder / "sshd.log"
        assert self.sshd.poll() is None, log.read_text()
        return log.exists() and "listening" in log.read_text()


class Lab(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab", dir="/tmp")))
        self.folder.chmod(0o755)
        self.vehicles = []
        self.fleet = self.folder / "fleet.toml"
        shutil.copy(Path(__file__).with_name("fake_systemd.py"), self.folder / "systemd.py")
        (self.folder / "systemd.py").chmod(0o755)
        self._configure_ssh()
        self.path = f"{self.folder}{os.pathsep}{os.environ['PATH']}"
        """With this PATH, `ssh` reads the lab's config."""
        self.host = "127.0.0.1"
        """This machine's address, as the vehicles see it."""
        self.subnet = None
        self._bridge = None
        with contextlib.suppress(subprocess.CalledProcessError, FileNotFoundError):
            self._make_network()

    @property
    def names(self):
        return [vehicle.name for vehicle in self.vehicles]

    def add(self, name, etc=None, real_systemd=False):
        """`etc` has files that appear in the vehicle's /etc. That and `real_systemd` need root."""
        vehicle = SshVehicle(self, name, etc or {}, real_systemd)
        self.vehicles.append(vehicle)
        self.callback(vehicle.close)
        self.write_fleet()
        return vehicle

    def write_fleet(self):
        self.fleet.write_text("\n".join(vehicle.table for vehicle in self.vehicles))

    def trust(self, host, port, host_key):
        with (self.folder / "known_hosts").open("a") as known_hosts:
            known_hosts.write(f"[{host}]:{port} {host_key}")

    def new_host(self, number):
        """A vehicle's address, and the words that run a command in its network namespace."""
        if not self._bridge:
            return "127.0.0.1", []
        name = f"{self._bridge}-{number}"
        host = f"{self.subnet}.{number + 2}"
        run("ip", "netns", "add", name)
        self.callback(run, "ip", "netns", "delete", name)
        run("ip", "link", "add", name, "type", "veth", "peer", "name", "radio", "netns", name)
        self.callback(run, "ip", "link", "delete", name)
        run("ip", "link", "set", name, "master", self._bridge, "up")
        for words in f"address add {host}/24 dev radio", "link set radio up", "link set lo up":
            run("ip", "-n", name, *words.split())
        return host, ["ip", "netns", "exec", name]

    def _configure_ssh(self):
        keygen(self.folder / "id")
        settings = [
            f"IdentityFile {self.folder}/id",
            f"UserKnownHostsFile {self.folder}/known_hosts",
            "IdentitiesOnly yes",
            "RemoteCommand tmux attach",  # A user may have this and the next for logging in by hand.
            "ForwardAgent yes",
        ]
        (self.folder / "ssh_config").write_text("\n".join(settings) + "\n")
        write_script(self.folder / "ssh", f'exec {shutil.which("ssh")} -F {self.folder}/ssh_config "$@"')

    def _make_network(self):
        routes = run("ip", "-4", "route", "show", "table", "all")
        for number in range(250):
            subnet = f"10.213.{number}"
            bridge = f"covey{number}"
            if f"{subnet}." in routes:
                continue
            if subprocess.run(["ip", "link", "add", bridge, "type", "bridge"], capture_output=True).returncode:
                continue  # Another test process may have just taken the name.
            self.callback(run, "ip", "link", "delete", bridge)
            run("ip", "address", "add", f"{subnet}.1/24", "dev", bridge)
            run("ip", "link", "set", bridge, "up")
            self._bridge = bridge
            self.subnet = subnet
            self.host = f"{subnet}.1"
            return
