"""`train` from Python, and how a training ends when it is interrupted."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cue_worlds
import numpy as np
import pytest
import torch
from shell import ROOT, covey, start, wait_for

from covey.onboard import CoveyError
from covey.train import Interrupted, checkpoint, folder, train
from covey.train.figures import read_figures
from covey.train.settings import SETTING_NAMES

TINY = {"width": 8, "worlds": 2, "validation": 1, "threads": 1}


def test_the_keywords_are_the_flags_and_nothing_is_printed(tmp_path, capfd):
    shares = []
    reports = []
    (tmp_path / "a.toml").write_text("note = 8\ngamma = 0.5\n[world]\npois = 7\n")
    run = train(
        "uav-mbs",
        out=str(tmp_path / "run"),
        config=str(tmp_path / "a.toml"),
        episodes=4,
        agents=3,
        set={"steps": 5},
        gamma=np.float32(0.25),
        gru=False,
        progress=lambda done, total: shares.append(done / total),
        on_round=reports.append,
        **TINY,
    )
    assert capfd.readouterr() == ("", "")
    assert (run.folder, run.finished, run.episodes) == (tmp_path / "run", True, 4)
    stored = folder.describe(run.folder)[1]
    assert (stored.network.note, stored.learner.gamma, stored.network.gru) == (8, 0.25, False)
    assert (stored.world["agents"], stored.world["steps"]) == (3, 5)
    assert shares == [0.5, 1] and [report.episodes for report in reports] == [2, 4]
    assert reports[-1].score == reports[-1].figures["cfe"] and reports[-1].figures["validation"] == run.best


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"minutes": -1}, "minutes cannot be -1"),
        ({"resume": True}, "is not a run"),
        ({"set": {"mask": None}}, "cannot store the world's setting mask = None"),
        ({"set": ["mask=true"]}, "set cannot be"),
        ({"agents": 0}, "agents cannot be 0"),
        ({"out": None}, "out cannot be None"),
        ({"progress": True}, "progress cannot be True"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(tmp_path, keywords, words):
    with pytest.raises(CoveyError, match=words):
        train(cue_worlds.Keys, **{"out": tmp_path / "run"} | keywords)
    assert not (tmp_path / "run").exists()


def global_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    random = torch.get_rng_state().tolist()
    return handlers, random, torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()


def test_the_callers_global_state_is_neither_used_nor_changed(tmp_path):
    plain = train(lambda: cue_worlds.Cue(), out=tmp_path / "plain", episodes=2, **TINY)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = global_state()
            run = train(lambda: cue_worlds.Cue(), out=tmp_path / "run", episodes=2, **TINY)
            assert global_state() == before
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(*(checkpoint.load_trained(each.folder).tensors for each in (run, plain)))


def test_training_runs_off_the_main_thread(tmp_path):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(train, cue_worlds.Cue, out=tmp_path, episodes=2, **TINY).result().finished


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_the_import_is_light(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "from covey.train import train\n"
        "assert not {'torch', 'numpy', 'numba'} & sys.modules.keys()\n"
        "print(train('random-walk', out='run', total_steps=10, algo='sac', validation=1).folder)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("run\n", "")


def test_ctrl_c_during_an_update_waits_for_the_end_of_the_round(tmp_path, monkeypatch):
    whole = train(cue_worlds.Cue, out=tmp_path / "whole", episodes=6, **TINY)
    real_step = torch.optim.Adam.step

    def interrupted_step(optimiser):
        signal.raise_signal(signal.SIGINT)
        real_step(optimiser)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(Interrupted) as caught:
        patch.setattr(torch.optim.Adam, "step", interrupted_step)
        train(cue_worlds.Cue, out=tmp_path / "broken", episodes=6, **TINY)
    signal.signal(signal.SIGINT, previous)
    assert (caught.value.run.finished, caught.value.run.episodes) == (False, 2)
    resumed = train(cue_worlds.Cue, out=tmp_path / "broken", resume=True)
    torch.testing.assert_close(*(checkpoint.load_trained(run.folder).tensors for run in (resumed, whole)))


def test_an_environment_that_fails_loses_no_round(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.train.trainer.UNSAVED_SHARE", 1e9)
    reports = []

    class Fails(cue_worlds.Cue):
        def step(self, actions):
            if len(reports) == 3:
                raise RuntimeError("the simulator has crashed")
            return super().step(actions)

    with pytest.raises(CoveyError, match="the simulator has crashed"):
        train(Fails, out=tmp_path, minutes=30, on_round=reports.append, **TINY)
    assert checkpoint.load_trained(tmp_path).header.progress.rounds == 3


HANGING_WORLD = """
import ctypes, pathlib, time
from cue_worlds import Cue

class Hangs(Cue):
    steps_in_all = 0

    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, actions):
        Hangs.steps_in_all += 1
        if Hangs.steps_in_all == 300:
            pathlib.Path("hanging").touch()
            if self.how == "python":
                time.sleep(1000)
            mutex = ctypes.create_string_buffer(64)
            for _ in range(2):  # a deadlock that holds the interpreter's lock, and that no signal ends
                ctypes.PyDLL(None).pthread_mutex_lock(mutex)
        return super().step(actions)
"""


def interrupt_hanging(tmp_path, how):
    (tmp_path / "hanging_world.py").write_text(HANGING_WORLD)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests/support")]))
    flags = ["--out", "run", "--set", f"how={how}", "--width", 8, "--worlds", 2, "--threads", 1, "--json"]
    process = start("train", "hanging_world:Hangs", *flags, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    try:
        wait_for((tmp_path / "hanging").exists)
        process.send_signal(signal.SIGINT)
        return *process.communicate(timeout=120), process.returncode
    finally:
        process.kill()


@pytest.mark.slow
def test_ctrl_c_ends_a_training_whose_environment_hangs_and_loses_no_round(tmp_path):
    output, _, code = interrupt_hanging(tmp_path, "python")
    saved = checkpoint.load_trained(tmp_path / "run").header.progress
    assert code == 130 and json.loads(output)["episodes"] == saved.episodes
    assert saved.rounds == len(read_figures(tmp_path / "run")) > 5


@pytest.mark.slow
def test_ctrl_c_ends_a_training_that_hangs_in_native_code(tmp_path):
    _, errors, code = interrupt_hanging(tmp_path, "native")
    assert code == -signal.SIGKILL and "Add --resume" in errors
    saved = checkpoint.load_trained(tmp_path / "run").header.progress
    assert saved.seconds >= 0.89 * read_figures(tmp_path / "run")[-1]["seconds"]


def test_the_help_leads_with_the_common_flags_and_has_every_setting():
    text = covey("train", "--help").stdout
    leading = text[: text.index("run settings:")]
    for flag in "out", "resume", "minutes", "episodes", "algo", "preset", "seed", "agents", "set", "config":
        assert f"  --{flag} " in leading
    assert "--width" not in leading
    assert all(f"--{name.replace('_', '-')}" in text for name in SETTING_NAMES if name != "world")
