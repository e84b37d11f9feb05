"""The radio in real time, with the kernel dropping packets between one network namespace for each node.

    sudo .venv/bin/python benchmarks/packet_loss.py [PART ...] [--episodes N]

The parts are scores, jitter, airtime, autopilots, outage, hold and flood, and all run by default. It needs Linux,
iproute2 and nftables. No packet leaves the namespaces that it makes.
"""

import argparse
import contextlib
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import radio_network as network
from commands import covey

from covey.deploy.roster import open_radio
from covey.onboard import load_policy
from covey.onboard.node.swarm_file import FORMAT, Swarm
from covey.onboard.radio.keys import raw_key
from covey.onboard.radio.model import Radio
from covey.onboard.radio.operator_wire import Request
from covey.sim_bridge.airfield import Airfield, simulated_airspace
from covey.sim_bridge.airframes import Conditions
from covey.sim_bridge.bridge import Bridge
from covey.sim_bridge.bridge_flight import play_world
from covey.sim_bridge.flight_loop import FlightEvent, fly_episodes
from covey.sim_bridge.mavlink_flight import AutopilotFleet, place_airframes
from covey.sim_bridge.scoring import play_episodes
from covey.sim_bridge.simulated_autopilot import SimulatedAutopilot
from covey.worlds import make_world

POLICY = "uav-mbs"
AGENTS = 20
RATE_HZ = 10
SWARMS = 5
"""So many swarms of 20 fly at once, each on episodes of its own."""
HOSTS = SWARMS * AGENTS
SETTLING_TICKS = 10
"""Traffic is counted after these, so that it leaves out the handshakes."""


def new_world(agents=AGENTS, **settings):
    return make_world(POLICY, agents=agents, fixed=settings)


@contextlib.contextmanager
def swarm_on_bridge(world, number=0):
    swarm = Swarm(FORMAT, POLICY, rate_hz=RATE_HZ, radio=Radio(seed=number), r_com=world.spec.r_com)
    with (
        network.Nodes(swarm, world.spec.agents, first_host=number * AGENTS) as nodes,
        contextlib.closing(Bridge(nodes.swarm, load_policy(POLICY).id, find_faults=nodes.faults)) as bridge,
    ):
        nodes.start()
        yield nodes, bridge


def at_each_tick(action):
    """A flight's listener, which calls `action` with the number of ticks flown."""
    ticks = 0

    def listen(event):
        nonlocal ticks
        if event is FlightEvent.TICK:
            ticks += 1
            action(ticks)

    return listen


def fly_swarms(worlds, episodes, on_tick=lambda ticks: None):
    """Fly one swarm in each world, all at once. `on_tick` follows the first."""
    all_ready = threading.Barrier(len(worlds))

    def fly(number):
        listener = at_each_tick(on_tick if number == 0 else lambda ticks: None)
        ready_nodes = 0

        def on_event(event):
            nonlocal ready_nodes
            ready_nodes += event is FlightEvent.NODE_READY
            if event is FlightEvent.NODE_READY and ready_nodes == worlds[number].spec.agents:
                all_ready.wait(300)
                time.sleep(number / len(worlds) / RATE_HZ)  # so that the swarms take turns at the cores
            listener(event)

        with swarm_on_bridge(worlds[number], number) as (nodes, bridge):
            return play_world(bridge, nodes.swarm, worlds[number], episodes, on_event)

    with ThreadPoolExecutor(len(worlds)) as pool:
        return list(pool.map(fly, range(len(worlds))))


def compare_with_model(title, loss, swarms, episodes):
    network.set_loss(loss)
    flights = fly_swarms([new_world() for _ in range(swarms)], episodes)
    flown = np.concatenate([flight.scores["cfe"] for flight in flights])
    policy = load_policy(POLICY)
    radios = [Radio(loss=loss, seed=seed) for seed in range(swarms)]
    modelled = np.concatenate([play_episodes(policy, new_world, episodes, radio)["cfe"] for radio in radios])
    margin = 1.96 * np.std(flown - modelled, ddof=1) / np.sqrt(len(flown)) / modelled.mean()
    totals = {
        name: sum(getattr(flight.health, name) for flight in flights)
        for name in ("ticks", "messages_used", "messages_fresh", "missed_deadlines")
    }
    print(
        f"{title}, {len(flown)} episodes: "
        f"CFE {flown.mean():.4f}, {flown.mean() / modelled.mean():.1%} ± {margin:.1%} of the radio model's "
        f"{modelled.mean():.4f}; {totals['messages_used'] / totals['ticks']:.2f} messages used a tick, "
        f"{totals['messages_fresh'] / max(1, totals['messages_used']):.0%} fresh, "
        f"{totals['missed_deadlines']} of {totals['ticks']:,} deadlines missed",
        flush=True,
    )


def scores(options):
    for loss in 0.3, 0.5:
        compare_with_model(f"{loss:.0%} loss", loss, SWARMS, options.episodes)


def jitter(options):
    """One swarm flies, because every packet goes through a delay line in Python, which shares the cores."""
    with network.jitter(most_delay_s=0.04, hosts=AGENTS):
        compare_with_model("30% loss, delays of 20 ± 20 ms", 0.3, swarms=1, episodes=2 * options.episodes)


class TrafficMeter:
    """Counts what the nodes send from the end of the settling ticks to the last tick."""

    def __init__(self, nodes, last_tick, rate_hz):
        self._node_rate_hz = nodes * rate_hz
        self._last_tick = last_tick

    def on_tick(self, ticks):
        if ticks == SETTLING_TICKS:
            self._before = network.bytes_sent()
            self._began_s = time.monotonic()
        if ticks == self._last_tick:
            sent = network.bytes_sent() - self._before
            self.bytes_per_tick = sent / (time.monotonic() - self._began_s) / self._node_rate_hz

    def __str__(self):
        kbit_per_s = self.bytes_per_tick * 8 * RATE_HZ / 1000
        return f"{self.bytes_per_tick:.0f} bytes a UAV and tick, {kbit_per_s:.1f} kbit/s at {RATE_HZ} Hz"


def airtime(options):
    network.set_loss(0.3)
    among_20 = None
    for agents in AGENTS, HOSTS:
        meter = TrafficMeter(HOSTS, 150, RATE_HZ)
        fly_swarms([new_world(agents, steps=150) for _ in range(HOSTS // agents)], 1, meter.on_tick)
        among_20 = among_20 or meter.bytes_per_tick
        print(f"among {agents}, 30% loss: {meter} ({meter.bytes_per_tick / among_20:.2f}×)", flush=True)


@contextlib.contextmanager
def swarm_on_autopilots(world, tick_s, rate_hz):
    conditions = Conditions()
    settings = world.settings
    space = simulated_airspace(settings.size, settings.cell_m, conditions.noise_m, conditions.lag_s, tick_s=tick_s)
    autopilots = [SimulatedAutopilot("px4", 1, space.frame, network.ROUTER) for _ in range(world.spec.agents)]
    airframes = place_airframes(world, space, conditions, seed=0, episode=0)
    world.follow(world.state.position, airframes.flown_m[None])  # this compiles
    swarm = Swarm(FORMAT, POLICY, rate_hz=rate_hz, map=space)
    with (
        contextlib.closing(Airfield(autopilots, airframes, rate_hz * tick_s)) as airfield,
        network.Nodes(swarm, world.spec.agents, autopilots=autopilots) as nodes,
        contextlib.closing(AutopilotFleet(nodes, airfield, world, conditions)) as fleet,
    ):
        nodes.start()
        yield nodes, fleet, autopilots


def autopilots(options):
    """Bytes are counted for each tick, so simulated time may run at the pace that two cores can bear."""
    network.set_loss(0.3)
    for tick_s, rate_hz, steps in (0.1, 4, 40), (2, 0.8, 20):
        among_20 = None
        for agents in AGENTS, HOSTS:
            world = new_world(agents, steps=steps)
            meter = TrafficMeter(agents, steps, rate_hz)
            with swarm_on_autopilots(world, tick_s, rate_hz) as (nodes, fleet, _):
                flight = fly_episodes(fleet, nodes.swarm, world, 1, at_each_tick(meter.on_tick))
            among_20 = among_20 or meter.bytes_per_tick
            print(
                f"among {agents} on flight controllers, tick_s = {tick_s}, 30% loss: {meter.bytes_per_tick:.0f} bytes "
                f"a UAV and tick, {meter.bytes_per_tick * 8 / tick_s / 1000:.1f} kbit/s "
                f"({meter.bytes_per_tick / among_20:.2f}×); {flight.holds} of {agents * steps} steps held, "
                f"{flight.autopilots.separation_breaches} separation breaches",
                flush=True,
            )


def outage(options):
    """Five UAVs are always neighbours. Every link is cut for 10 s."""
    agents = 5
    cut_tick = 10
    restored_tick = cut_tick + 10 * RATE_HZ
    fresh_totals = {}
    world = new_world(agents, r_com=1000, steps=restored_tick + 10)
    network.set_loss(0)
    with swarm_on_bridge(world) as (nodes, bridge):

        def on_tick(ticks):
            fresh_totals[ticks] = sum(health.messages_fresh for health in bridge.health.values())
            if ticks in (cut_tick, restored_tick):
                network.set_loss(1 if ticks == cut_tick else 0)

        play_world(bridge, nodes.swarm, world, 1, at_each_tick(on_tick))
    all_messages = agents * (agents - 1) * load_policy(POLICY).exchanges
    fresh = np.diff([fresh_totals[tick] for tick in range(restored_tick - 1, restored_tick + 10)])
    print(
        f"links that come back after 10 s: all are in full use at tick {fresh.tolist().index(all_messages)} "
        f"(of {all_messages} messages, the ticks from the last of the outage had {fresh[:4].tolist()})",
        flush=True,
    )


def hold(options):
    """20 UAVs fly on simulated autopilots, in real time."""
    world = new_world()
    network.set_loss(0.3)
    with swarm_on_autopilots(world, tick_s=0.5, rate_hz=2) as (nodes, fleet, simulated):
        fleet.wait_for_nodes(lambda: None)
        held_s = []

        def watch_autopilots(began_s):
            while any(autopilot.chosen != "hold" for autopilot in simulated):
                time.sleep(0.005)
            held_s.append(time.monotonic() - began_s)

        def give_order():
            began_s = time.monotonic()
            with open_radio(nodes.fleet_file, "radio") as radio:
                replies = radio.station.ask(range(AGENTS), Request("hold"))
            assert all(reply.result["done"] for reply in replies.values())
            return max(reply.reached_s for reply in replies.values()) - began_s

        for order in give_order, lambda: covey("deploy", "hold", "--fleet", nodes.fleet_file, "--link", "radio"):
            fleet.begin_episode(0, 0)
            flying = sum(autopilot.following for autopilot in simulated)
            watcher = threading.Thread(target=watch_autopilots, args=[time.monotonic()])
            watcher.start()
            order()
            watcher.join()
            how = "the order" if order is give_order else "the start of the command `deploy hold`"
            print(f"hold at 30% loss: all {flying} flying autopilots hold {held_s[-1]:.2f} s after {how}", flush=True)
        reached_s = [give_order() for _ in range(30)]
    print(
        f"hold at 30% loss, 30 times: all {AGENTS} nodes have answered after {np.median(reached_s):.2f} s "
        f"(median), and after {max(reached_s):.2f} s at worst",
        flush=True,
    )


def send_junk(targets, hints, count):
    """From the router, which is outside the fleet. Each datagram begins as a member's do, so that it must be tried."""
    junk = [hint + os.urandom(140) for hint in hints]
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        while True:
            for datagram in junk:
                for target in targets:
                    sender.sendto(datagram, target)
            count.value += len(junk) * len(targets)


def flood(options):
    network.set_loss(0)
    world = new_world(steps=60, size=60)
    with swarm_on_bridge(world) as (nodes, bridge):
        hints = [raw_key(member.key)[:2] for member in nodes.swarm.members]
        count = network.processes.Value("q")
        flooder = network.processes.Process(target=send_junk, args=[[(network.host(0), network.PORT)], hints, count])
        nodes.callback(flooder.kill)
        flight = play_world(bridge, nodes.swarm, world, 1, at_each_tick(lambda ticks: ticks == 5 and flooder.start()))
        (flooded,) = [health for (agent, _), health in bridge.health.items() if agent == 0]
        print(
            f"a flood of {count.value / (55 / RATE_HZ):,.0f} junk datagrams a second at one node: "
            f"{flight.health.missed_deadlines} of {flight.health.ticks:,} deadlines missed; that node read "
            f"{flooded.dropped['unauthentic'] / count.value:.0%} of the junk, and "
            f"{flooded.messages_fresh / flooded.messages_used:.0%} of its messages were fresh",
            flush=True,
        )


PARTS = {part.__name__: part for part in (scores, jitter, airtime, autopilots, outage, hold, flood)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--episodes", type=int, default=4, help=f"for each of {SWARMS} swarms in `scores`")
    options = parser.parse_args()
    network.enter_own_namespaces()
    network.build(HOSTS)
    for name in options.parts or PARTS:
        began_s = time.monotonic()
        PARTS[name](options)
        print(f"({name} took {time.monotonic() - began_s:.0f} s)", flush=True)
