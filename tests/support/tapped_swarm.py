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
from covey.onboard.record.schema import node_folder
from covey.sim_bridge.bridge import Bridge


class TappedSwarm(contextlib.ExitStack):
    def __init__(self, policy, agents, rate_hz=None):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "policy.covey").write_bytes(policy.file.content)
        members = tuple(Member(f"ipc://{self.folder}/tap{agent}") for agent in range(agents))
        bridge = Member(f"ipc://{self.folder}/bridge")
        self.swarm = Swarm(1, "policy.covey", bridge, members, rate_hz, record=str(self.folder))
        sockets = self.enter_context(contextlib.closing(Sockets(self.swarm, bridge)))
        self.bridge = Bridge(sockets, self.swarm, policy.id)
        self.carried = []
        """Each (receiver, packet) that was passed on."""
        self.cut = lambda sender, receiver: False
        self.processes, self.ticks = {}, 0
        self._closing = threading.Event()
        thread = threading.Thread(target=self._carry)
        thread.start()
        self.callback(thread.join)
        self.callback(self._closing.set)
        self.callback(self.land)

    def start(self, agent, environment=None):
        members = list(self.swarm.members)
        members[agent] = Member(f"ipc://{self.folder}/node{agent}")
        file = self.folder / f"{agent}.toml"
        file.write_bytes(msgspec.toml.encode(msgspec.structs.replace(self.swarm, members=members)))
        command = [*COVEY, "node", file, "--agent", str(agent)]
        self.processes[agent] = subprocess.Popen(command, env=os.environ | (environment or {}))

    def tick(self, world):
        """One real-time tick of a world that stands still."""
        pairs = zip(world.positions()[0].tolist(), world.observe()[0], strict=True)
        self.ticks += 1
        return self.bridge.tick([Sensing(0, self.ticks, tuple(place), seen.tobytes()) for place, seen in pairs])

    def land(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait()

    def records(self, agent):
        return list(read_node(node_folder(self.folder, agent)))

    def _carry(self):
        with zmq.Context() as context:
            context.linger, poller, onward = 0, zmq.Poller(), {}
            for agent, member in enumerate(self.swarm.members):
                tap, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
                tap.bind(member.address)
                push.immediate = 1
                push.connect(f"ipc://{self.folder}/node{agent}")
                poller.register(tap, zmq.POLLIN)
                onward[tap] = agent, push
            while not self._closing.is_set():
                for tap, _ in poller.poll(50):
                    (receiver, push), frame = onward[tap], tap.recv()
                    packet = wire.decode(frame)
                    sender = getattr(packet, "message", packet).sender
                    if not self.cut(sender, receiver) and push.poll(0 if self.swarm.rate_hz else 5000, zmq.POLLOUT):
                        self.carried.append((receiver, packet))
                        push.send(frame)
            context.destroy()
