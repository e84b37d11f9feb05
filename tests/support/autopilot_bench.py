"""A node's control of one simulated autopilot, over real MAVLink and UDP, in simulated time."""

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from covey.onboard.controllers.mavlink import MavlinkController
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.control import Control
from covey.onboard.safety.orders import Order
from covey.onboard.safety.separation import locate_others
from covey.onboard.safety.states import State
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot

SPACE = Airspace((47.4, 8.5), heading_deg=90)
CALM = Conditions(lag_s=0.3, wind_mps=0, noise_m=0)


class Bench:
    def __init__(self, kind, space=SPACE, conditions=CALM, boot=True):
        self.is_px4 = kind == "px4"
        self.space = space
        self.now_s = 100.0
        self.peers = {}
        self.heard = []
        """What the autopilot received in the last run."""
        self.before_talk = lambda: None

        self.autopilot = SimulatedAutopilot(kind, 7, space.frame)
        self.autopilot.armed = True
        take = self.autopilot.take
        self.autopilot.take = lambda message, now_s: (self.heard.append(message), take(message, now_s))
        self.frames = Airframes(space, np.array([[20.0, -30, 10]]), conditions, np.random.default_rng(0))
        self.controller = None
        if boot:
            self.boot()

    @property
    def telemetry(self):
        return self.control.telemetry

    @property
    def flying(self):
        return self.control.state is State.FLYING

    @property
    def speed_mps(self):
        return np.abs(self.frames.velocity).max()

    @property
    def reasons(self):
        return {intervention.value for intervention in self.control.interventions}

    def boot(self, system_id=None):
        if self.controller:
            self.controller.close()
        self.controller = MavlinkController(self.autopilot.address, self.space, system_id)
        self.control = Control(self.controller, self.space, 0, lambda ground: locate_others(SPACE, ground, self.peers))
        self.run(6)

    def run(self, seconds, wanted=None, node=True):
        self.heard.clear()
        for _ in range(round(seconds / 0.2)):
            self.now_s += 0.2
            if wanted is not None:
                self.control.want(wanted, self.now_s)
            if node:
                self.control.step(self.now_s)
            self.before_talk()
            self.frames.talk([self.autopilot], self.now_s)
            for _ in range(4):
                self.frames.step()

    def give(self, order, *assumed_clear):
        return self.control.give(Order(order), assumed_clear)

    def order(self, order, *assumed_clear):
        result = self.give(order, *assumed_clear)
        self.run(9, 0j)
        return result.result(0)

    def start(self):
        """Start and confirm, as `deploy start` does."""
        result = self.order("start")
        return self.give("confirm").result(0) if result.done else result

    def commands(self):
        """What the last run sent that could move the vehicle."""
        requests = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE
        return [
            message
            for message in self.heard
            if message.get_type() not in ("HEARTBEAT", "PARAM_REQUEST_READ")
            and getattr(message, "command", 0) not in requests
        ]

    def close(self):
        self.controller.close()
        self.autopilot.close()


def heartbeat(system=1, component=1, autopilot=12, armed=True):
    mav = mavlink.MAVLink(None, system, component)
    return mav.heartbeat_encode(2, autopilot, 128 if armed else 0, 0, 4).pack(mav)
