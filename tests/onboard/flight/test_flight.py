import contextlib
import json
import socket
import time
from types import SimpleNamespace

import numpy as np
import pytest
from shell import covey_json, refusal, wait_for

from covey.onboard.node.autopilot import Autopilot
from covey.onboard.node.vehicle import Fix, Health, Sighting
from covey.onboard.record.reader import read_node
from covey.onboard.safety.airspace import Airspace
from covey.onboard.tasks.uav_mbs import ObservationBuilder
from covey.sim_bridge.airfield import Airfield
from covey.sim_bridge.airframes import Airframes, Conditions
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot
from covey.worlds import make_world


def test_a_uav_builds_the_simulators_observation():
    world = make_world("uav-mbs", {"size": 60})
    world.reset(3, [0])
    random, users = np.random.default_rng(0), world.state.poi[0].T - 13 + 0.5
    for _ in range(40):
        world.step(random.integers(17, size=(1, 20)))
        places, velocities = world.state.position[0] * 60, world.state.velocity[0] * 60
        for agent, expected in enumerate(world.observe()[0]):
            eye = ObservationBuilder(agent, 60, 13)
            cells = [eye.cell(*place) for place in np.roll(places, -agent, 0)]
            np.testing.assert_allclose(eye.observe(cells, tuple(velocities[agent]), users), expected, atol=1e-6)


@pytest.mark.real_time
def test_telemetry_beacons_and_the_sensor_socket_give_the_simulators_observation(tmp_path):
    space, world = Airspace((-33.9, 151.2), heading_deg=-70), make_world("uav-mbs", {"agents": 2, "pois": 30})
    uavs, pois = (
        np.array([[8.5, 100.5], [14.5, 95.5]]),
        np.random.default_rng(0).integers(20, size=(30, 2)) + np.array([0.5, 90.5]),
    )
    world.place(pois[None] / 200, uavs[None] / 200)
    frames = Airframes(space, np.array([[*(uavs[0] - 100) * 2, 10]]), Conditions(0.3, 0, 0), np.random.default_rng(0))
    autopilot = SimulatedAutopilot("px4", 1, space.frame)
    autopilot.armed = True
    mesh = SimpleNamespace(sightings={}, position=lambda peer: world.positions()[0, 1])
    report = json.dumps({"users": np.column_stack(space.frame.to_earth(*(pois.T - 100) * 2)).tolist(), "stamp": 9})
    with (
        contextlib.closing(Airfield([autopilot], frames, 1)),
        contextlib.closing(Autopilot(autopilot.address, space, 0, 13, mesh, 0.5, tmp_path / "users")) as vehicle,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sensor,
    ):
        assert not wait_for(lambda: vehicle.sense(0).fix).enveloped  # its peers must not trust it to keep its layer
        sensor.sendto(b'{"users": [[95, 0]]}', str(tmp_path / "users"))
        wait_for(lambda: "refused" in vehicle.order("start").words)
        wait_for(lambda: sensor.sendto(report.encode(), str(tmp_path / "users")) and vehicle.order("start").done)
        sensor.sendto(report.encode(), str(tmp_path / "users"))
        mesh.sightings[1] = Sighting(Fix(*(uavs[1] - 100) * 2, 17.5, True, True), time.monotonic())
        sensing = wait_for(lambda: (it := vehicle.observe(vehicle.sense(0))).observation and it)
        assert sensing.tick == 9
        np.testing.assert_array_equal(np.frombuffer(sensing.observation, "<f4"), world.observe()[0, 0])
        vehicle.act(0, -0.1, Health())
        assert "overrun" in vehicle.interventions() and not vehicle._control.envelope.planned
        autopilot.trusted = False
        lost = wait_for(lambda: not (fix := vehicle.sense(0).fix).enveloped and fix)
        assert lost.airborne and lost.age_s > 0 and lost.x_m == pytest.approx(-183, abs=1)
        vehicle.close()
        wait_for(lambda: autopilot.chosen == "hold")


@pytest.mark.real_time
@pytest.mark.parametrize("autopilot", ["px4", "ardupilot"])
def test_a_swarm_flies_on_stand_in_autopilots_with_no_breach_and_replays(autopilot, tmp_path):
    flags = "--agents", 4, "--set", "steps=12", "--episodes", 2, "--loss", 0.3, "--rate", 3, "--out", tmp_path
    flight = covey_json("hil", "--vehicle", "mavlink", "--autopilot", autopilot, *flags)
    assert (flight["fence_breaches"], flight["separation_breaches"], flight["lost"], flight["ticks"]) == (0, 0, [], 24)
    assert flight["energy"] > 0.55 and flight["interventions"]["acceleration"]
    assert covey_json("replay", tmp_path)["decisions"] > 60
    *_, last = read_node(tmp_path / "agent-000")
    assert last.record.health.interventions["acceleration"] and last.record.episode >= 2


def test_what_cannot_fly_an_autopilot_is_refused():
    assert "Only a uav-mbs policy" in refusal("hil", "ctc", "--vehicle", "mavlink")
    assert "Add --vehicle mavlink" in refusal("hil", "--wind", 5)
