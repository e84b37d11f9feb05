"""Real-time flights beside lockstep over the same episodes, and how soon a restarted node is heard.

python benchmarks/real_time.py
"""

import itertools
import sys
import tempfile
from pathlib import Path

import psutil
from commands import covey

from covey.onboard import load_policy
from covey.onboard.radio.model import Radio
from covey.onboard.record.reader import read_node
from covey.onboard.record.schema import node_folder
from covey.sim_bridge.bridge_flight import fly_on_bridge
from covey.worlds import make_world


def compare(agents, rate, loss, episodes):
    flags = "--agents", agents, "--episodes", episodes
    with tempfile.TemporaryDirectory() as out:
        flown = covey("hil", *flags, "--loss", loss, "--rate", rate, "--out", out)
        recorded = sum(path.stat().st_size for path in Path(out).glob("agent-*/*")) / agents / flown["ticks"]
    same, clean = (covey("eval", *flags, "--loss", each)["cfe"] for each in (loss, 0))  # eval gives lockstep's scores
    print(
        f"{agents} nodes at {rate} Hz, loss {loss}, {episodes} episodes: "
        f"{flown['missed_deadlines']} of {agents * flown['ticks']} deadlines missed, {flown['holds']} holds, "
        f"CFE {flown['cfe']:.4f} = {flown['cfe'] / same:.1%} of lockstep's ({flown['cfe'] / clean:.1%} with no loss), "
        f"{flown['fresh_messages']:.2%} fresh, {flown['bytes_per_node_tick']:.0f} bytes sent "
        f"and {recorded:.0f} recorded a tick",
        flush=True,
    )


def restart(rate=20):
    """Kill node 0, start it again at once, and count the ticks until a neighbour uses a message of the new one."""
    steps, started = itertools.count(3), []

    def interfere(what):
        if (step := what == "tick" and next(steps)) == 40:
            node = next(child for child in psutil.Process().children() if child.cmdline()[-1] == "0")
            swarm_file = Path(node.cwd()) / "swarm.toml"
            node.kill()
            started.append(psutil.Popen([sys.executable, "-m", "covey.onboard", "node", swarm_file, "--agent", "0"]))
        if step == 100:
            print(f"a node that is started by itself, recording: {started[0].memory_info().rss / 1e6:.0f} MB resident")

    with tempfile.TemporaryDirectory() as out:
        fly_on_bridge(load_policy(), make_world("uav-mbs", {"size": 60}), 1, Radio(), rate, Path(out), interfere)
        started[0].wait()
        records = (step.record for agent in range(1, 20) for step in read_node(node_folder(Path(out), agent)))
        heard = min(m.tick for r in records for sent in r.heard for m in sent if m.sender == 0 and m.tick > 41)
    print(
        f"a restarted node is heard {(heard + 1 - 40) / rate:.2f} s after its process is started, among 20 at {rate} Hz"
    )


if __name__ == "__main__":
    compare(20, 20, 0, 3)
    compare(20, 20, 0.3, 12)
    compare(50, 10, 0.3, 6)
    restart()
