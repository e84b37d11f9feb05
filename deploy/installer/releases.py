"""The releases on a vehicle's disk. `deploy.release.Release` defines the description that each is made from."""

from __future__ import annotations

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from . import board
from .parts import PARTS, POLICY
from .system import Refusal, failure_cause, read_text, run, sync_disk, write_file

RELEASES = Path("releases")
ACTIVE = Path("active")
SIGNERS = Path("signers")
SIGNATURE_NAMESPACE = "covey-release"
CONTROL_SOCKET = "node.sock"
SELF_TEST_FLAGS = ["--ticks", "10", "--rate", "100"]


def active() -> list[str]:
    """The current release's name, then the previous one's, as far as there are any."""
    return ACTIVE.read_text(errors="replace").split() if ACTIVE.exists() else []


def activate(names: list[str]) -> None:
    write_file(ACTIVE, " ".join(names) + "\n")
    sync_disk()


def current() -> str:
    if not active():
        raise Refusal("The vehicle has no release. Install one with `deploy flash`.")
    return active()[0]


def description(name: str) -> dict[str, Any] | None:
    """None if it is damaged. A release's name is the checksum of its description."""
    text = read_text(RELEASES / name / "release.json")
    return json.loads(text) if _name_of(text) == name else None


def summary(name: str) -> dict[str, Any]:
    """The fields of `deploy.release.InstalledRelease`. A damaged one is reported, so that it can be flashed over."""
    release = description(name)
    return {
        "name": name,
        "description": release,
        "self_test": _self_test_report(name),
        "has_address": release is None or board.has_address(release["host"]),
    }


def damaged_files(name: str) -> list[str]:
    """The files in a release's own folder that are not as they were staged."""
    release = description(name)
    if release is None:
        return ["release.json"]
    checksums = {file: _sha256(text.encode()) for file, text in _node_files(name, release).items()}
    checksums[POLICY] = release["policy"]
    if "key_sha256" in release:
        checksums["node.key"] = release["key_sha256"]
    damaged = [file for file, checksum in checksums.items() if _file_sha256(RELEASES / name / file) != checksum]
    if _self_test_report(name) is None:
        damaged.append("bench.json")
    return damaged


def stage(text: str, signature: str, signer: str, secret_key: str) -> str:
    """Check a release's signature, put it beside the running one, and run its self-test. Returns its name."""
    name = _name_of(text)
    release = json.loads(text)
    staged = RELEASES / f"{name}.part"
    try:
        staged.mkdir()
        write_file(staged / "signers", SIGNERS.read_text() if SIGNERS.exists() else f"fleet {signer}\n")
        _check_signature(text, signature, staged)
        board.find_free_port(release["host"])

        write_file(staged / "release.json", text)
        write_file(staged / "node.key", secret_key)
        for file, content in _node_files(name, release).items():
            write_file(staged / file, content)
        shutil.copyfile(PARTS / release["policy"] / POLICY, staged / POLICY)
        write_file(staged / "bench.json", json.dumps(bench(staged.name, SELF_TEST_FLAGS)))
        sync_disk()

        (staged / "signers").replace(SIGNERS)
        _move_into_place(staged, RELEASES / name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return name


def bench(name: str, flags: list[str]) -> Any:
    """Run `covey bench` on a release's policy. That also builds any engines, and runs the policy's test vectors."""
    process = run("sh", str(RELEASES / name / "covey"), "bench", str(RELEASES / name / POLICY), *flags)
    if process.returncode:
        raise Refusal(f"The self-test failed: {failure_cause(process)}")
    return json.loads(process.stdout.splitlines()[-1])  # TensorRT logs to standard output too.


def remove_unfinished() -> None:
    """Remove what an interrupted flash has left."""
    for path in [*RELEASES.glob("*.part"), *PARTS.glob("*.part")]:
        shutil.rmtree(path)


def remove_unused() -> None:
    """Remove all that the current and the previous release do not need."""
    needed = set(active())
    for name in active():
        if release := description(name):
            needed.update(release["wheels"], [release["policy"]])
    for path in [*RELEASES.iterdir(), *PARTS.iterdir()]:
        if path.name not in needed:
            shutil.rmtree(path.rename(path.with_suffix(".part")))


def _node_files(name: str, release: dict[str, Any]) -> dict[str, str]:
    """The user's modules, the swarm file, the script that runs a command of `covey.onboard`, and the service's."""
    folder = RELEASES / name
    python_path = ":".join(str(PARTS / wheel) for wheel in release["wheels"])
    node = f"node {folder}/swarm.toml --agent {release['agent']} --key {folder}/node.key --control {CONTROL_SOCKET}"
    return {
        **release.get("modules", {}),
        "swarm.toml": release["swarm"],
        "covey": f'export PYTHONPATH={python_path} OPENBLAS_NUM_THREADS=1\nexec python3 -m covey.onboard "$@"\n',
        "serve": f"exec sh {folder}/covey {node}\n",
    }


def _move_into_place(staged: Path, folder: Path) -> None:
    if not folder.exists():
        staged.rename(folder)
        return
    for file in staged.iterdir():  # This is the same release again, which may be running. Mend it file by file.
        file.replace(folder / file.name)


def _check_signature(text: str, signature: str, staged: Path) -> None:
    write_file(staged / "release.sig", signature)
    files = ["-f", str(staged / "signers"), "-s", str(staged / "release.sig")]
    process = run("ssh-keygen", "-Y", "verify", "-I", "fleet", "-n", SIGNATURE_NAMESPACE, *files, stdin=text)
    if process.returncode:
        raise Refusal(
            f"The release is not signed with the key that the vehicle was first flashed with "
            f"({failure_cause(process)}). Use that fleet's keys folder, or remove ~/covey/signers on the vehicle."
        )


def _self_test_report(name: str) -> Any:
    try:
        return json.loads(read_text(RELEASES / name / "bench.json"))
    except ValueError:
        return None


def _name_of(text: str) -> str:
    return _sha256(text.encode())[:16]


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _file_sha256(path: Path) -> str | None:
    try:
        return _sha256(path.read_bytes())
    except OSError:
        return None
