"""UAV-MBS on a vehicle gives the simulator's observations."""

import contextlib
import json
import socket
import time
from types import SimpleNamespace

import numpy as np
import pytest
from shell import wait_for

from covey.onboard.controllers.mavlink import MavlinkController
from covey.onboard.node.autopilot import AutopilotVehicle
from covey.onboard.node.vehicle import Fix, Health, Sighting
from covey.onboard.safety.airspace import Airspace
from covey.onboard.safety.orders import Order
from covey.onboard.tasks.uav_mbs import ObservationBuilder
from covey.onboard.tasks.uav_mbs_task import UavMbsTask
from covey.sim_bridge.airfield import Airfield
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot
from covey.worlds import make_world


def test_a_uav_builds_the_simulators_observation():
    world = make_world("uav-mbs", {"size": 60})
    world.reset(3, [0])
    random = np.random.default_rng(0)
    users = world.state.poi[0].T - 13 + 0.5
    for _ in range(40):
        world.step(random.integers(17, size=(1, 20)))
        places = world.state.position[0] * 60
        velocities = world.state.velocity[0] * 60
        for agent, expected in enumerate(world.observe()[0]):
            builder = ObservationBuilder(agent, 60, 13)
            cells = [builder.cell(*place) for place in np.roll(places, -agent, 0)]
            np.testing.assert_allclose(builder.observe(cells, tuple(velocities[agent]), users), expected, atol=1e-6)


@pytest.mark.real_time
def test_telemetry_beacons_and_the_sensor_socket_give_the_simulators_observation(tmp_path):
    space = Airspace((-33.9, 151.2), heading_deg=-70)
    world = make_world("uav-mbs", {"agents": 2, "pois": 30})
    uavs = np.array([[8.5, 100.5], [14.5, 95.5]])
    pois = np.random.default_rng(0).integers(20, size=(30, 2)) + np.array([0.5, 90.5])
    world.place(pois[None] / 200, uavs[None] / 200)
    frames = Airframes(space, np.array([[*(uavs[0] - 100) * 2, 10]]), Conditions(0.3, 0, 0), np.random.default_rng(0))
    autopilot = SimulatedAutopilot("px4", 1, space.frame)
    autopilot.armed = True
    peers = SimpleNamespace(sightings={}, foreign_sightings={}, position=lambda peer: world.positions()[0, 1])
    report = json.dumps({"users": np.column_stack(space.frame.to_earth(*(pois.T - 100) * 2)).tolist(), "stamp": 9})
    controller = MavlinkController(autopilot.address, space, system_id=1)
    task = UavMbsTask(space, 0, 13, tmp_path / "users")
    with (
        contextlib.closing(Airfield([autopilot], frames, 1)),
        contextlib.closing(AutopilotVehicle(controller, task, space, 0, peers, 0.5)) as vehicle,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sensor,
    ):
        fix = wait_for(lambda: vehicle.sense(0).fix)
        assert not fix.node_in_control  # its peers must not trust it to keep its layer
        assert space.frame.to_map(fix.latitude, fix.longitude) == pytest.approx((-183, 1), abs=0.05)
        assert fix.ground_m == 400

        sensor.sendto(b'{"users": [[95, 0]]}', str(tmp_path / "users"))
        wait_for(lambda: "refused" in vehicle.order(Order.START).words)
        wait_for(lambda: sensor.sendto(report.encode(), str(tmp_path / "users")) and vehicle.order(Order.START).done)
        assert vehicle.observe(vehicle.sense(0)).observation is None
        assert vehicle.order(Order.CONFIRM).done
        sensor.sendto(report.encode(), str(tmp_path / "users"))
        peers.sightings[1] = Sighting(Fix(*(uavs[1] - 100) * 2, 17.5, True, True), time.monotonic())
        sensing = wait_for(lambda: (it := vehicle.observe(vehicle.sense(0))).observation and it)
        assert sensing.tick == 9
        np.testing.assert_array_equal(np.frombuffer(sensing.observation, "<f4"), world.observe()[0, 0])

        vehicle.act(0, -0.1, Health())
        assert "overrun" in vehicle.interventions() and not vehicle._control.envelope.planned
        autopilot.trusted = False
        lost = wait_for(lambda: not (fix := vehicle.sense(0).fix).node_in_control and fix)
        assert lost.airborne and lost.age_s > 0 and lost.x_m == pytest.approx(-183, abs=1)
        vehicle.close()
        wait_for(lambda: autopilot.chosen == "hold")
