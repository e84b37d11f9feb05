import json
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace
from shell import ROOT, covey, covey_json, refusal, start, wait_for
from stored_policies import altered

from covey.cli import output
from covey.cli.main import main

COMMANDS = ["train", "sweep", "export", "eval", "hil", "replay", "view", "explain", "bench", "deploy", "node", "keygen"]


@pytest.mark.slow
def test_the_shipped_policy_beats_the_paper_needs_its_radio_and_bears_loss():
    clean, deaf, lossy = (covey_json("eval", "--episodes", 60, "--loss", loss) for loss in (0, 1, 0.3))
    assert clean["cfe"] > 0.6 and 0.01 < clean["ci95"]["cfe"] < 0.05
    assert deaf["cfe"] < clean["cfe"] - 0.03 and lossy["cfe"] > 0.95 * clean["cfe"]


@pytest.mark.parametrize(("agents", "episodes"), [(5, 96), (100, 4)])
@pytest.mark.slow
def test_the_shipped_policy_beats_scripted_with_other_teams(agents, episodes):
    ours, scripted = (
        covey_json("eval", name, "--agents", agents, "--episodes", episodes) for name in ("uav-mbs", "scripted")
    )
    assert ours["cfe"] > scripted["cfe"] and ours["agents"] == agents


@pytest.mark.slow
def test_a_table_shows_scores_with_intervals():
    lines = covey("eval", "random", "--episodes", 20).stdout.splitlines()
    assert lines[1].split()[::2] == ["CFE", "±"] and len(lines) == 6


@pytest.mark.slow
def test_bench_times_every_stage_at_each_crowd_both_ways(shipped):
    report = covey_json("bench", "--ticks", 3, "--rate", 200)
    result = report["results"][0]
    assert (report["policy"], result["backend"]) == (shipped.id, "compiled") and report["board"]
    assert [(t["neighbours"], t["paced"]) for t in result["timings"]] == [
        (n, p) for p in (False, True) for n in (0, 4, 16, 64)
    ]
    for timing in result["timings"]:
        assert list(timing["stages"]) == ["observe", "relay 1", "decide"]
        assert 0 < timing["stages"]["decide"]["median_us"] < timing["tick"]["p99_us"] <= timing["tick"]["worst_us"]
    assert result["memory_mb"] > 20 and all(101 < size < 140 for size in report["message_bytes"])
    sealed_bytes = 22 + 16 + 101  # the seal, the message's header, and its payload
    assert report["airtime"]["largest_datagram_bytes"] == sealed_bytes
    assert report["airtime"]["kbit_per_s"] == pytest.approx(2 * (sealed_bytes + 28) * 8 * 200 / 1000)
    assert "median/p99/worst" in covey("bench", "--ticks", 1, "--backend", "onnxruntime").stdout
    on_vehicle = subprocess.check_output([sys.executable, "-m", "covey.onboard", "bench", "--ticks", "1"])
    assert json.loads(on_vehicle)["policy"] == shipped.id


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    assert f"example:\n  covey {command} " in covey(command, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("eval --loss 30", "'30' is not a probability (write 0.3 for 30%)"),
        ("hil --episodes -1", "'-1' is not a whole number"),
        ("hil --rate nan", "'nan' is not a rate in Hz"),
        ("hil --agnets 3", "Did you mean '--agents'?"),
        ("hil --agents 900", "Use a smaller map or fewer UAVs"),
        ("hil missing.covey", "There is no policy file missing.covey"),
        ("hil uav-mbs --world ctc", "made for the world 'uav-mbs', not 'ctc'"),
        ("eval scripted --world uav_mbs", "Did you mean 'uav-mbs'?"),
        ("train uav-mbs --out run --learning-rat 1", "Did you mean '--learning-rate'?"),
        ("train uav-mbs --out run --config none.toml", "none.toml: No such file"),
        ("train uav-mbs --out run --resume", "run is not a run"),
        ("export run --out .", "is a folder"),
        ("node . --agent 0", "Is a directory"),
        ("eval randon", "Did you mean 'random'?"),
        ("eval --world uavmbs", "Unknown world 'uavmbs'"),
        ("eval --burst 10", "Add --loss"),
        ("hil scripted", "Use `covey eval scripted`"),
        ("replay none", "There is no folder none"),
        ("view none --out new/a.html", "There is no folder none"),
        ("export run --out /proc/a.covey", "/proc takes no new file"),
        ("export run --out /dev/null/a.covey", "/dev/null is not a folder"),
        ("deploy pack --target jetson --python 3.12 --out a.tar", "--python is for --target linux"),
        ("train uav-mbs --out run --lr 1", "'--lr'. See --help"),
        ("train uav-mbs --out run --algo PPO", "Did you mean 'ppo'?"),
        ("train uav-mbs --out run --optimizer adamw", "Did you mean 'adam'?"),
        ("train uav-mbs --out run --loss 30%", "Write 0.3 for 30%"),
        ("train uav-mbs --out run --width 4096 --head-width 4096", "may be 4,194,304 at most"),
        ("train uav-mbs --out run --set steps=1000000", "Train on shorter episodes"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_message_and_writes_nothing(arguments, words, tmp_path):
    assert words in refusal(*arguments.split(), cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["eval", "hil"])
@pytest.mark.slow
def test_a_cut_off_policy_and_one_for_another_world_get_one_message(command, shipped, mixed_policy, tmp_path):
    other_view = replace(shipped.manifest.world, settings={"r_obs": 5})
    files = {
        "is cut off": shipped.file.content[:9999],
        "made for the world 'Mixed'": mixed_policy[1].file.content,
        "cannot run in this world": altered(shipped.file, world=other_view).content,
    }
    for words, content in files.items():
        (tmp_path / "a.covey").write_bytes(content)
        assert words in refusal(command, tmp_path / "a.covey")


@pytest.mark.slow
def test_force_never_replaces_a_commands_own_input(tmp_path):
    shutil.copytree(ROOT / "tests/samples/1", tmp_path, dirs_exist_ok=True)
    for words in (
        "export run --out run/best.safetensors",
        "view run --out run/figures.csv",
        "deploy pack flight/policy.covey --target jetson --out flight/policy.covey",
    ):
        assert "this command's input" in refusal(*words.split(), "--force", cwd=tmp_path)
    assert "is a checkpoint" in refusal("eval", "run/best.safetensors", cwd=tmp_path)


@pytest.mark.slow
def test_a_closed_pipe_ends_a_command_quietly():
    process = start("eval", "random", "--episodes", 1, "--json", env=os.environ | {"PYTHONUNBUFFERED": ""})
    process.stdout.close()
    assert "Error" not in process.stderr.read() and process.wait() == 141


def test_a_long_step_shows_progress_in_a_pipe(monkeypatch, capsys):
    monkeypatch.setattr(output, "FIRST_LINE_S", 0)
    with output.progress("Packing", None):
        assert wait_for(lambda: capsys.readouterr().err).startswith("Packing: ")


def test_more_nodes_than_fit_in_memory_are_refused(monkeypatch, capsys):
    monkeypatch.setattr("covey.sim_bridge.launcher.NODE_BYTES", 1e12)
    assert main(["hil"]) == 1 and "Lower --agents" in capsys.readouterr().err
