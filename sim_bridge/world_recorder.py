"""The world's part of a flight record."""

from pathlib import Path

from ..onboard.node.swarm_file import Swarm
from ..onboard.policy.world_spec import Action
from ..onboard.record.recorder import Recorder
from ..onboard.record.schema import WORLD_FOLDER, WorldHeader, WorldRecord
from ..worlds.contract import Array, World

CENTIMETRE = 0.01


class WorldRecorder:
    """Records the truth about each step, if the swarm keeps a record."""

    def __init__(self, swarm: Swarm, world: World) -> None:
        self._world = world
        self._recorder = None
        self._scene_unit = CENTIMETRE if world.in_metres else 1.0
        if swarm.record:
            header = WorldHeader(world.spec, swarm.radio, swarm.rate_hz, scene_unit=self._scene_unit)
            self._recorder = Recorder(Path(swarm.record) / WORLD_FOLDER, header, swarm.record_mb << 20)

    @property
    def unrecorded(self) -> int:
        return self._recorder.unrecorded if self._recorder else 0

    def before_step(self) -> None:
        if self._recorder:
            positions = self._world.positions()[0]
            self._positions = positions[:, :2].tolist()
            self._heights = positions[:, 2:].ravel().tolist()
            self._scene = {kind: self._pack(things) for kind, things in self._world.scene().items()}

    def after_step(self, tick: int, episode: int, actions: list[Action], rewards: list[float]) -> None:
        if self._recorder:
            scores = {name: float(values[0]) for name, values in self._world.scores().items()}
            record = WorldRecord(tick, episode, self._positions, actions, rewards, scores, self._scene, self._heights)
            self._recorder.add(record)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def _pack(self, things: Array) -> bytes:
        whole_numbers: Array = (things / (self._scene_unit, self._scene_unit, 1)).round().astype("<i2")
        return whole_numbers.tobytes()
