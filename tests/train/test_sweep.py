import contextlib
import csv
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from shell import covey_json, refusal, start, wait_for

from covey.train import folder
from covey.train.figures import read_figures
from covey.train.sweep import trials, worker
from covey.worlds import make_world

SMALL = "--width", 8, "--note", 8, "--worlds", 4, "--validation", 2, "--other-teams", 0, "--test-episodes", 4


@pytest.fixture(autouse=True)
def private_ray(monkeypatch):
    with tempfile.TemporaryDirectory() as scratch:  # short, for the sake of Ray's socket paths
        monkeypatch.setenv("RAY_TMPDIR", scratch)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_worker_niceness", "0")  # or on a busy machine its workers get no time
        yield


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


@contextlib.contextmanager
def ray_node(host, *flags):
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", f"--node-ip-address={host}"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with psutil.Popen(
        [*command, "--object-store-memory=100000000", *flags], env=environment, stdout=subprocess.PIPE
    ) as node:
        try:
            assert any(b"Ray runtime started" in line for line in node.stdout)
            yield node
        finally:
            kill_tree(node)


@pytest.mark.slow
def test_a_local_sweep_listens_only_on_loopback_resumes_and_gives_one_table(tmp_path):
    command = "sweep", "uav-mbs", "--out", tmp_path, "--seeds", 2, "--vary", "exchanges=0,1", "--episodes", 8, *SMALL
    first = start(*command)
    finished = wait_for(lambda: list(tmp_path.rglob(folder.SCORES)), 240)[0]
    listening = set()
    for process in psutil.Process(first.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            listening |= {link.laddr.ip for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    first.send_signal(signal.SIGINT)
    first.communicate()
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    written = finished.stat().st_mtime_ns
    other = tmp_path / "exchanges=1/seed-1" / folder.SCORES
    other.write_text('{"reward": [1]}')  # as if from another --test-episodes
    variants = covey_json(*command)["variants"]
    assert finished.stat().st_mtime_ns == written and len(json.loads(other.read_text())["cfe"]) == 4
    assert [(row["variant"], row["seeds"]) for row in variants] == [("exchanges=0", 2), ("exchanges=1", 2)]
    means = [sum(json.loads(path.read_text())["cfe"]) / 4 for path in (tmp_path / "exchanges=0").rglob(folder.SCORES)]
    assert variants[0]["cfe"] == pytest.approx(sum(means) / 2)
    assert variants[0]["ci95"]["cfe"] == pytest.approx(12.706 * abs(means[0] - means[1]) / 2)
    table = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert float(table[0]["cfe"]) == pytest.approx(variants[0]["cfe"], abs=1e-4)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "episodes = 8, not 9" in refusal(*command, "--episodes", 9)


@pytest.mark.slow
def test_a_sweep_on_two_nodes_survives_losing_one(tmp_path):
    port = free_port()
    address = f"127.0.0.2:{port}"  # Ray would swap 127.0.0.1 for an outside address
    with (
        ray_node("127.0.0.2", "--head", f"--port={port}", "--include-dashboard=false"),
        ray_node("127.0.0.3", f"--address={address}") as second,
    ):
        process = start(
            "sweep", "uav-mbs", "--out", tmp_path, "--seeds", 2, "--minutes", 0.15, "--address", address, *SMALL
        )

        def is_training():
            with contextlib.suppress(psutil.NoSuchProcess):
                return any("ray::train_trial" in " ".join(child.cmdline()) for child in second.children(recursive=True))

        wait_for(is_training)
        kill_tree(second)
        table, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "default" in table and "±" in table
    for seed in 0, 1:
        assert read_figures(tmp_path / "default" / f"seed-{seed}")[-1]["seconds"] >= 9


def test_a_worker_goes_on_from_the_checkpoint_that_it_is_sent(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.train.trainer.SAVE_INTERVAL_S", 0)
    given = {"width": 8, "note": 8, "worlds": 2, "validation": 1, "episodes": 6, "world": {"steps": 5}}
    (trial,) = trials.plan(tmp_path, make_world("uav-mbs").spec, given, {"only": {}}, 1)
    lost = worker.train_trial(worker.read_files(trial.folder), trial.settings, 2)
    worker.write_files(trial.folder, next(lost)[1])
    lost.close()
    shares = [share for share, _ in worker.train_trial(worker.read_files(trial.folder), trial.settings, 2)]
    assert shares == pytest.approx([0.66, 0.99, 1]) and (trial.folder / folder.LAST).exists()


@pytest.mark.slow
def test_mistakes_are_named_before_any_run_starts(tmp_path):
    command = "sweep", "uav-mbs", "--out", tmp_path / "sweep"
    assert "Did you mean 'width'" in refusal(*command, "--vary", "widht=8,16")
    assert "width cannot be 'wide'" in refusal(*command, "--vary", "width=8,wide")
    assert "Unknown device 'gpu'" in refusal(*command, "--device", "gpu")
    assert "width cannot be 'wide'" in refusal(*command, "--vary", "width=wide", "--vary", "width=8")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "No Ray cluster answers" in refusal(*command, "--address", f"127.0.0.1:{reserved.getsockname()[1]}")
    assert not (tmp_path / "sweep").exists()
    (tmp_path / "results.csv").write_text("mine")
    assert "will not write over it" in refusal(*command[:-1], tmp_path)


def test_a_started_sweep_keeps_its_defaults_in_a_covey_that_has_others(tmp_path, monkeypatch):
    spec = make_world("cue_worlds:Cue").spec
    with monkeypatch.context() as older:
        older.setattr("covey.train.presets.UNKNOWN_UNITS", {"reward_scale": 0})
        trials.plan(tmp_path, spec, {"episodes": 6}, {"only": {}}, seeds=1)
    planned = trials.plan(tmp_path, spec, {"episodes": 6}, {"only": {}, "new": {}}, seeds=2)
    assert [trial.settings.network.normalise for trial in planned] == [False, False, True, True]
