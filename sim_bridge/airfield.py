"""Simulated autopilots in simulated airframes, kept in step with the wall clock by a thread."""

import math
import threading
import time
from collections.abc import Sequence

from ..onboard.files.settings import parse_settings
from ..onboard.safety.airspace import Airspace
from .airframes import STEP_S, Airframes
from .simulated_autopilot import SimulatedAutopilot

STEPS_BETWEEN_TALKS = 2


class Airfield:
    """Hold `lock` to read or change anything."""

    def __init__(self, autopilots: Sequence[SimulatedAutopilot], frames: Airframes, scale: float) -> None:
        """`scale` is the number of simulated seconds in a real one."""
        self.autopilots = autopilots
        self.frames = frames
        self._scale = scale
        noise_m = max(frames.conditions.noise_m, 0.01)  # an accuracy of 0 would mean that it is not known
        for autopilot in autopilots:
            autopilot.accuracy_m = math.sqrt(2) * noise_m
            autopilot.vertical_accuracy_m = noise_m
        self.lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        """A late thread catches up on the motion, so that simulated time never falls behind the nodes'."""
        now_s = time.monotonic() * self._scale
        talk_interval_s = STEPS_BETWEEN_TALKS * STEP_S
        while not self._closing.wait(max(0, (now_s + talk_interval_s) / self._scale - time.monotonic())):
            with self.lock:
                frames = self.frames
                for _ in range(int((time.monotonic() * self._scale - now_s) / STEP_S)):
                    frames.step()
                    now_s += STEP_S
                frames.talk(self.autopilots, now_s)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        for autopilot in self.autopilots:
            autopilot.close()


def simulated_airspace(size: int, cell_m: float, noise_m: float, lag_s: float, **settings: float) -> Airspace:
    """Somewhere on earth, and turned, so that every conversion is put to use. The envelope is told what to expect."""
    usual = Airspace(origin=(47.3977, 8.5456))
    limits = {"error_m": max(usual.error_m, 3 * noise_m), "lag_s": max(usual.lag_s, lag_s + 0.2)}
    values = {"origin": usual.origin, "heading_deg": 30, "size": size, "cell_m": cell_m, "simulated": True}
    return parse_settings(Airspace, values | limits | settings)
