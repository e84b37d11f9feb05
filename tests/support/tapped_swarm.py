"""Real `covey node` processes whose links all pass through the test, which can read them and cut them."""

import contextlib
import os
import select
import subprocess
import tempfile
import threading
from pathlib import Path

import msgspec
from shell import COVEY

from covey.onboard.node.swarm_file import Member, Swarm
from covey.onboard.node.vehicle import Sensing
from covey.onboard.radio import wire
from covey.onboard.radio.identity import IDENTITY_BYTES, Identity
from covey.onboard.radio.pipe_transport import PipeTransport
from covey.onboard.record.reader import read_node
from covey.onboard.record.schema import node_folder, segments
from covey.sim_bridge.bridge import Bridge


class TappedSwarm(contextlib.ExitStack):
    """The members' addresses are relative paths, and each node runs in a folder of its own.

    There its own address is its real pipe, and every other member's is a link to the test's tap for that member.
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
        self.bridge = self.enter_context(contextlib.closing(Bridge(self.swarm, policy.id)))
        self.carried = []
        """Each (sender, receiver, packet) that was passed on."""
        self.cut = lambda sender, receiver: False
        self.processes = {}
        self.ticks = 0
        self._closing = threading.Event()
        pipes = {agent: self._home(agent) / f"member{agent}" for agent in range(agents)}
        self._taps = [PipeTransport(self.folder / f"tap{agent}", pipes, not rate_hz) for agent in range(agents)]
        for tap in self._taps:
            self.callback(tap.close)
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
        while not self._closing.is_set():
            select.select([tap._incoming for tap in self._taps], [], [], 0.05)
            for receiver, tap in enumerate(self._taps):
                while datagram := tap.receive(0):
                    sender = Identity.from_bytes(datagram[:IDENTITY_BYTES]).agent
                    if not self.cut(sender, receiver) and tap.send(receiver, datagram):
                        self.carried.append((sender, receiver, wire.decode(datagram[IDENTITY_BYTES:])))
