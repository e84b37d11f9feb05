"""Where the time goes when Covey trains on a user's PettingZoo environment, here mpe2's `simple_spread`.

    python benchmarks/own_world.py

The environment's share is the CPU time inside its own `reset`, `step` and `positions`. The adapter's is the rest of
the time inside the world's `reset` and `step`.
"""

import time
from collections import Counter

from mpe2 import simple_spread_v4

from covey.train.learners.factory import make_learner
from covey.train.resolve import resolve
from covey.worlds import make_world

ROUNDS = 3
spent_s = Counter()


def timed(part, function):
    def call(*arguments, **keywords):
        start = time.process_time()
        result = function(*arguments, **keywords)
        spent_s[part] += time.process_time() - start
        return result

    return call


def make_env(agents, continuous):
    env = simple_spread_v4.parallel_env(N=agents, continuous_actions=continuous)
    bodies = env.unwrapped.world.agents
    env.positions = timed("environment", lambda: {body.name: body.state.p_pos for body in bodies})
    env.reset = timed("environment", env.reset)
    env.step = timed("environment", env.step)
    env.r_com = 1.0
    return env


def measure(agents, continuous):
    world = make_world(make_env, {"agents": agents, "continuous": continuous})
    world.reset = timed("world", world.reset)
    world.step = timed("world", world.step)
    learner = make_learner(make_env, resolve({"threads": 1}, world.spec), world)
    learner.round()  # this one makes the copies of the environment
    spent_s.clear()
    steps_before = learner.progress.steps
    for _ in range(ROUNDS):
        timed("round", learner.round)()
    steps = learner.progress.steps - steps_before
    parts = {
        "environment": spent_s["environment"],
        "adapter": spent_s["world"] - spent_s["environment"],
        "acting and learning": spent_s["round"] - spent_s["world"],
    }
    words = [f"{part} {1e6 * each / steps:.0f} µs ({each / spent_s['round']:.0%})" for part, each in parts.items()]
    print(f"A step of {agents} agents with {'Box' if continuous else 'Discrete'} actions: {', '.join(words)}")


if __name__ == "__main__":
    measure(3, continuous=False)
    measure(3, continuous=True)
    measure(10, continuous=False)
