"""How `covey hil` starts its nodes, and that nothing of a flight is left however it ends."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from pages import blocks
from shell import alive, covey_json, nodes_of, start, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def long_flight(tmp_path):
    """`covey hil` in the air, with its nodes. Afterwards, nothing of it may be left."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        flags = "--agents", 4, "--episodes", 10**6, "--out", tmp_path
        hil = start("hil", *flags, env=environment, start_new_session=True)
        try:
            wait_for(lambda: list(tmp_path.glob("world/*")))
            nodes = nodes_of(hil.pid)
            assert len(nodes) == 4
            descendants = psutil.Process(hil.pid).children(recursive=True)
            yield hil, nodes
            wait_for(lambda: not any(map(alive, descendants)) and not list(Path(scratch).glob("covey*")), 5)
        finally:
            hil.kill()
            hil.communicate()


def last_error_line(hil):
    output, errors = hil.communicate(timeout=5)
    assert hil.returncode > 0
    assert output == ""
    assert "Traceback" not in errors
    return errors.splitlines()[-1]


def test_ctrl_c_ends_the_flight_and_leaves_a_whole_record(long_flight, tmp_path):
    hil, _ = long_flight
    os.killpg(hil.pid, signal.SIGINT)
    assert last_error_line(hil) == "covey hil: Interrupted."
    assert covey_json("replay", tmp_path)["agents"] == 4


def test_the_manuals_command_kills_one_node_of_this_flight_which_ends_it_and_is_named(long_flight):
    hil, _ = long_flight
    (command,) = blocks("docs/flying.md", "bash")
    assert "HIL_PID" in command
    subprocess.run(["bash", "-c", command], env=os.environ | {"HIL_PID": str(hil.pid)}, check=True)
    message = last_error_line(hil)
    assert "node 2 failed at tick" in message
    assert "The node was killed" in message


def test_a_frozen_node_ends_the_flight_and_is_named(long_flight):
    hil, nodes = long_flight
    nodes[2].suspend()
    message = last_error_line(hil)
    assert "node 2 failed at tick" in message
    assert "The node is frozen" in message


def test_a_killed_bridge_leaves_no_node_not_even_a_frozen_one(long_flight):
    hil, nodes = long_flight
    nodes[1].suspend()
    wait_for(lambda: nodes[1].status() == psutil.STATUS_STOPPED)
    hil.kill()
    assert "the bridge has died" in hil.communicate(timeout=5)[1]


def test_no_node_is_left_when_their_parent_process_is_killed(long_flight):
    hil, nodes = long_flight
    nodes[0].parent().kill()
    nodes[0].kill()
    hil.wait(5)
    assert "the process that starts the nodes" in hil.communicate(timeout=5)[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_the_nodes_start_gives_one_message_and_leaves_nothing(how):
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        hil = start("hil", "--agents", 40, "--episodes", 10**6, env=environment, start_new_session=True)
        wait_for(lambda: list(Path(scratch).glob("*/nodes.log")))
        os.killpg(hil.pid, how)
        lines = [line for line in hil.communicate()[1].splitlines() if not line.startswith("Starting")]
        assert lines == ["covey hil: Interrupted."]
        assert not list(Path(scratch).glob("covey*"))


def test_a_flight_works_when_its_parent_ignores_ended_children():
    assert covey_json("hil", "--agents", 2, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))["ticks"]


def test_a_local_flight_has_no_network_socket_and_a_private_folder(long_flight):
    hil, nodes = long_flight
    processes = [psutil.Process(hil.pid), nodes[0].parent(), *nodes.values()]
    assert not any(process.net_connections("inet") for process in processes)
    assert nodes[3].name() == "covey-node-3"
    assert Path(nodes[0].cwd()).stat().st_mode & 0o777 == 0o700
    hil.terminate()
