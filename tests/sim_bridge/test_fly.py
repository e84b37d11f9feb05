"""`fly`, the Python side of `covey hil`."""

import asyncio
import inspect
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from handmade_policy import handmade
from shell import covey_json, nodes_of
from user_worlds import Exits

from covey.cli.main import make_parser
from covey.onboard import CoveyError
from covey.sim_bridge import evaluate, fly, launcher
from covey.worlds import make_world

SMALL = {"agents": 3, "set": {"steps": 5}}


@pytest.mark.slow
def test_a_plain_script_gets_what_the_command_prints_and_nothing_is_printed(tmp_path):
    (tmp_path / "script.py").write_text(
        "import json\n"
        "from covey.sim_bridge import fly\n"
        "print(json.dumps(fly('uav-mbs', agents=3, set={'steps': 5}, seed=2, loss=0.2, out='flight')))\n"
    )
    script = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert script.stderr == ""
    returned = json.loads(script.stdout)
    printed = covey_json("hil", "--agents", 3, "--set", "steps=5", "--seed", 2, "--loss", 0.2)
    assert returned.keys() == printed.keys()
    for varying in "ticks_per_s", "dropped", "bytes_per_node_tick":
        del returned[varying], printed[varying]
    assert returned == printed
    assert covey_json("replay", tmp_path / "flight")["decisions"] == 15


@pytest.mark.slow
def test_a_flight_runs_off_the_main_thread_inside_an_event_loop_and_reports_progress():
    calls = []

    async def notebook_cell():
        return fly(episodes=2, progress=lambda done, total: calls.append((done, total)), **SMALL)

    with ThreadPoolExecutor(1) as pool:
        flight = pool.submit(asyncio.run, notebook_cell()).result()
    assert calls == [(0, 10)] * 3 + [(tick, 10) for tick in range(1, 11)]
    assert flight["cfe"] == pytest.approx(evaluate(episodes=2, **SMALL)["cfe"])


@pytest.mark.slow
def test_a_world_may_be_a_factory_that_no_node_could_import(tmp_path):
    def factory():
        return Exits()

    policy_file = tmp_path / "exits.covey"
    policy_file.write_bytes(handmade(make_world(factory).spec).file.content)
    calls = []
    flight = fly(policy_file, world=factory, episodes=3, progress=lambda done, total: calls.append(done / total))
    assert flight["reward"] == evaluate(policy_file, world=factory, episodes=3)["reward"]
    assert calls[-1] == 1


@pytest.mark.slow
def test_an_error_in_the_progress_callback_ends_the_flight_and_leaves_no_node():
    def interrupt(done, total):
        if done == 2:
            assert len(nodes_of()) == 3
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fly(progress=interrupt, **SMALL)
    assert not nodes_of()


def test_every_flag_of_the_command_is_a_keyword():
    flags = vars(make_parser().parse_args(["hil"])).keys()
    for_the_command_line_only = {"handler", "parser", "version", "json", "watch", "assume_disarmed"}
    assert flags - for_the_command_line_only == inspect.signature(fly).parameters.keys() - {"progress"}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"policy": "random"}, "random is a baseline"),
        ({"policy": "missing.covey"}, "missing.covey"),
        ({"rate": 0}, "rate cannot be 0"),
        ({"rate": "20"}, "rate cannot be '20'"),
        ({"loss": 30}, "Write 0.3 for 30%"),
        ({"backend": "onnx"}, "Unknown back end 'onnx'"),
        ({"link": "tcp"}, "Unknown link 'tcp'"),
        ({"vehicle": "mavlnk"}, "Did you mean 'mavlink'"),
        ({"vehicle": "mavlink", "autopilot": "betaflight"}, "Choose from: ardupilot, px4"),
        ({"vehicle": "mavlink", "wind": float("nan")}, "wind cannot be nan"),
        ({"vehicle": "mavlink", "fleet": print}, "Leave out --fleet"),
        ({"tick_s": 1}, "--tick-s is for simulated autopilots"),
        ({"fleet": "fleet.toml"}, r"connect_boards\('fleet.toml'"),
        ({"out": 5}, "out cannot be 5"),
        ({"out": __file__}, "will not write over it"),
        ({"progress": True}, "progress cannot be True"),
    ],
)
def test_a_wrong_value_is_named_before_anything_is_written(keywords, words, tmp_path):
    with pytest.raises(CoveyError, match=words):
        fly(**{"out": tmp_path / "flight"} | keywords)
    assert not list(tmp_path.iterdir())


def test_a_swarm_too_large_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(launcher, "NODE_BYTES", 1e15)
    with pytest.raises(CoveyError, match=r"3 nodes need .* GB of memory"):
        fly(**SMALL)
