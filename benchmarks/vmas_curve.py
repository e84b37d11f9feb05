"""Trains one library on one VMAS scenario on one thread, and writes its learning curve. `vmas_training.py` calls this.

    python benchmarks/vmas_curve.py benchmarl navigation 0 curve.json

A curve has a point for each batch of training episodes: the CPU seconds since the imports ended, the number of
episodes, and their mean agent's reward.
"""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch
import vmas  # noqa: F401 (both libraries import it on use, which is not to be timed)
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig

from covey.train import train

SCORED_EPISODES = 200
"""A score is the mean of the latest batches that hold so many episodes, which one of BenchMARL's batches does."""


class Scenario(NamedTuple):
    settings: dict
    """The scenario's arguments, as BenchMARL's own task has them."""
    limit_s: float
    target: float | None = None


SCENARIOS = {
    "navigation": Scenario({"n_agents": 3, "shared_rew": False}, limit_s=120, target=0.95),
    "balance": Scenario({"n_agents": 4, "package_mass": 5}, limit_s=60),
    "simple_reference": Scenario({}, limit_s=60),  # each agent knows only the other's goal
}


def scores(points):
    """The CPU seconds and the score at each point of a curve."""
    for last, (seconds, _, _) in enumerate(points):
        episodes = 0
        total = 0.0
        for _, count, reward in reversed(points[: last + 1]):
            episodes += count
            total += count * reward
            if episodes >= SCORED_EPISODES:
                yield seconds, total / episodes
                break


class Finished(Exception):
    """The run has reached its target or its time limit."""


class Curve:
    def __init__(self, scenario):
        self.points = []
        self._scenario = scenario
        self._start = time.process_time()

    def add(self, episodes, reward):
        seconds = time.process_time() - self._start
        self.points.append((seconds, episodes, reward))
        target = self._scenario.target
        has_arrived = target is not None and any(score >= target for _, score in scores(self.points))
        if has_arrived or seconds >= self._scenario.limit_s:
            raise Finished


class Record(Callback):
    def __init__(self, curve):
        super().__init__()
        self._curve = curve

    def on_batch_collected(self, batch):
        self._curve.add(int(batch["next", "done"].sum()), self.experiment.mean_return)


def train_benchmarl(name, seed, folder):
    """MAPPO with the settings that were tuned for `navigation`.

    In `simple_reference` its MLP, which talks by the scenario's own channel, learned faster than its GNN.
    """
    scenario = SCENARIOS[name]
    curve = Curve(scenario)
    config = ExperimentConfig.get_from_yaml()
    config.on_policy_n_envs_per_worker = 200
    config.on_policy_collected_frames_per_batch = 20_000
    config.on_policy_n_minibatch_iters = 6
    config.on_policy_minibatch_size = 1000
    config.lr = 5e-4
    config.gamma = 0.9
    config.max_n_frames = 10**9
    config.evaluation = False
    config.loggers = []
    config.create_json = False
    config.save_folder = folder
    model = MlpConfig.get_from_yaml()
    task = VmasTask[name.upper()].get_from_yaml()
    assert scenario.settings.items() <= task.config.items()
    experiment = Experiment(
        task, MappoConfig.get_from_yaml(), model, seed, config, MlpConfig.get_from_yaml(), callbacks=[Record(curve)]
    )
    with contextlib.suppress(Finished):
        experiment.run()
    return curve


def train_covey(name, seed, folder):
    """With the defaults, the 30-minute budget among them."""

    def record(report):
        earlier = sum(episodes for _, episodes, _ in curve.points)
        curve.add(report.episodes - earlier, report.score)

    scenario = SCENARIOS[name]
    curve = Curve(scenario)
    with contextlib.suppress(Finished):
        train(f"vmas/{name}", out=Path(folder, "run"), set=scenario.settings, seed=seed, threads=1, on_round=record)
    return curve


def main(library, name, seed, out):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        curve = {"benchmarl": train_benchmarl, "covey": train_covey}[library](name, int(seed), folder)
    Path(out).write_text(json.dumps(curve.points))


if __name__ == "__main__":
    main(*sys.argv[1:])
