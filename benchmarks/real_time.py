"""Real-time flights beside lockstep over the same episodes, and how soon a restarted node is heard.

python benchmarks/real_time.py
"""

import sys
import tempfile
from pathlib import Path

import psutil
from commands import covey
from local_nodes import node_process

from covey.onboard.record.reader import read_node
from covey.onboard.record.schema import node_folder
from covey.sim_bridge import fly
from covey.sim_bridge.episodes import PAUSE_TICKS

KILL_TICK = 40
MEASURE_TICK = 100


def compare(agents, rate, loss, episodes):
    flags = "--agents", agents, "--episodes", episodes
    with tempfile.TemporaryDirectory() as out:
        flown = covey("hil", *flags, "--loss", loss, "--rate", rate, "--out", out)
        recorded = sum(path.stat().st_size for path in Path(out).glob("agent-*/*")) / agents / flown["ticks"]
    lockstep = covey("eval", *flags, "--loss", loss)["cfe"]  # eval gives lockstep's scores
    lossless = covey("eval", *flags)["cfe"]
    print(
        f"{agents} nodes at {rate} Hz, loss {loss}, {episodes} episodes: "
        f"{flown['missed_deadlines']} of {agents * flown['ticks']} deadlines missed, {flown['holds']} holds, "
        f"CFE {flown['cfe']:.4f} = {flown['cfe'] / lockstep:.1%} of lockstep's "
        f"({flown['cfe'] / lossless:.1%} with no loss), "
        f"{flown['fresh_messages']:.2%} fresh, {flown['bytes_per_node_tick']:.0f} bytes sent "
        f"and {recorded:.0f} recorded a tick",
        flush=True,
    )


def restart(rate=20):
    """Kill node 0, start it again at once, and count the ticks until a neighbour uses a message of the new one."""
    restarted = None

    def interfere(ticks_flown, total):
        nonlocal restarted
        tick = PAUSE_TICKS + ticks_flown - 1
        if tick == KILL_TICK:
            node = node_process(0)
            swarm_file = Path(node.cwd()) / "swarm.toml"
            node.kill()
            restarted = psutil.Popen([sys.executable, "-m", "covey.onboard", "node", swarm_file, "--agent", "0"])
        if tick == MEASURE_TICK:
            print(f"a node that is started by itself, recording: {restarted.memory_info().rss / 1e6:.0f} MB resident")

    with tempfile.TemporaryDirectory() as out:
        fly(set={"size": 60}, rate=rate, out=out, progress=interfere)
        restarted.wait()
        records = [step.record for agent in range(1, 20) for step in read_node(node_folder(Path(out), agent))]
    messages = [message for record in records for heard in record.heard for message in heard]
    heard_tick = min(message.tick for message in messages if message.sender == 0 and message.tick > KILL_TICK + 1)
    delay_s = (heard_tick + 1 - KILL_TICK) / rate
    print(f"a restarted node is heard {delay_s:.2f} s after its process is started, among 20 at {rate} Hz")


if __name__ == "__main__":
    compare(agents=20, rate=20, loss=0, episodes=3)
    compare(agents=20, rate=20, loss=0.3, episodes=12)
    compare(agents=50, rate=10, loss=0.3, episodes=6)
    restart()
