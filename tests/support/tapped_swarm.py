"""Real `covey node` processes whose links all pass through the test, which can read them and cut them."""

import contextlib
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import msgspec
import zmq
from shell import COVEY

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Sensing
from covey.onboard.radio import wire
from covey.onboard.radio.sockets import Sockets
from covey.onboard.record.reader import read_node
from covey.onboard.record.schema import node_folder, segments
from covey.sim_bridge.bridge import Bridge


class TappedSwarm(contextlib.ExitStack):
    """The members' addresses are relative paths, and each node runs in a folder of its own.

    There its own address is its real socket, and every other member's is a link to the test's tap for that member.
    """

    def __init__(self, policy, agents, rate_hz=None):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "policy.covey").write_bytes(policy.file.content)
        members = tuple(Member(f"ipc://member{agent}") for agent in range(agents))
        bridge = Member(f"ipc://{self.folder}/bridge")
        self.swarm = Swarm(1, "policy.covey", bridge, members, rate_hz, record=str(self.folder))
        for agent in range(agents):
            self._home(agent).mkdir()
            for peer in set(range(agents)) - {agent}:
                (self._home(agent) / f"member{peer}").symlink_to(self.folder / f"tap{peer}")
        sockets = self.enter_context(contextlib.closing(Sockets(self.swarm, bridge)))
        self.bridge = Bridge(sockets, self.swarm, policy.id)
        self.carried = []
        """Each (receiver, packet) that was passed on."""
        self.cut = lambda sender, receiver: False
        self.processes = {}
        self.ticks = 0
        self._closing = threading.Event()
        thread = threading.Thread(target=self._carry)
        thread.start()
        self.callback(thread.join)
        self.callback(self._closing.set)
        self.callback(self.land)

    def start(self, agent, environment=None, **swarm_changes):
        swarm_file = self.folder / f"{agent}.toml"
        swarm_file.write_bytes(msgspec.toml.encode(msgspec.structs.replace(self.swarm, **swarm_changes)))
        command = [*COVEY, "node", swarm_file, "--agent", str(agent)]
        self.processes[agent] = subprocess.Popen(command, cwd=self._home(agent), env=os.environ | (environment or {}))

    def tick(self, world):
        """One real-time tick of a world that stands still."""
        self.ticks += 1
        sensings = [
            Sensing(0, self.ticks, tuple(position), observation.tobytes())
            for position, observation in zip(world.positions()[0].tolist(), world.observe()[0], strict=True)
        ]
        return self.bridge.tick(sensings)

    def land(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait()

    def records(self, agent):
        folder = node_folder(self.folder, agent)
        return list(read_node(folder)) if segments(folder) else []

    def _home(self, agent):
        return self.folder / f"home{agent}"

    def _carry(self):
        patience_ms = 0 if self.swarm.rate_hz else 5000
        with zmq.Context() as context:
            context.linger = 0
            poller = zmq.Poller()
            onward = {}
            for agent in range(len(self.swarm.members)):
                tap = context.socket(zmq.PULL)
                tap.bind(f"ipc://{self.folder}/tap{agent}")
                poller.register(tap, zmq.POLLIN)
                push = context.socket(zmq.PUSH)
                push.immediate = 1
                push.connect(f"ipc://{self._home(agent)}/member{agent}")
                onward[tap] = (agent, push)
            while not self._closing.is_set():
                for tap, _ in poller.poll(50):
                    receiver, push = onward[tap]
                    frame = tap.recv()
                    packet = wire.decode(frame)
                    if not self.cut(packet.sender, receiver) and push.poll(patience_ms, zmq.POLLOUT):
                        self.carried.append((receiver, packet))
                        push.send(frame)
            context.destroy()
