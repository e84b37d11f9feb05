"""What all learners share: the budget, the optimiser's step, the inputs' statistics, and a round's figures."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ...onboard.errors import CoveyError
from ...worlds.contract import Scores, World, join_scores
from ..interrupts import Interrupts
from ..network.hgrn import Hgrn
from ..network.normaliser import InputStatistics
from ..network.shape import Shape
from ..progress import Progress
from ..settings import Settings
from .optimiser import Optimiser

TRAINING_SEEDS = 1 << 32
"""Added to a run's seed. Seeds that users give to `eval` are below it, so they never replay a training episode."""
ROUND_AGENT_STEPS = 500_000
"""Fewer episodes are played at once if they would have more, which bounds a round's memory."""


class Learner(ABC):
    """Learns in rounds. A round plays some episodes and updates the weights."""

    model: nn.Module
    """All that is trained. Its `policy` is the network that is exported."""
    optimiser: Optimiser

    def __init__(self, world: World, settings: Settings) -> None:
        self.world = world
        self.settings = settings
        self.device = _find_device(settings.run.device)
        self.progress = Progress(settings.learner.alpha)
        self.interrupts = Interrupts()
        """A learner calls its world inside `interrupts.allowed()`, and changes nothing of its own there."""
        fitting = max(1, ROUND_AGENT_STEPS // (world.spec.agents * world.spec.steps))
        self.parallel_episodes = min(settings.learner.worlds, fitting)
        self._statistics = [InputStatistics(group.inputs).to(self.device) for group in world.spec.groups]
        self._figures: dict[str, list[float]] = defaultdict(list)
        self._seed_torch(settings.run.seed)

    @abstractmethod
    def _round(self, random: np.random.Generator) -> None:
        """Play some episodes, and learn."""

    @abstractmethod
    def evaluate(self, seed: int, episodes: int) -> Scores:
        """Each validation episode's scores, without exploring or learning."""

    @abstractmethod
    def policy(self) -> tuple[Shape, float]:
        """The shape and the temperature of the network that is exported."""

    def modules(self) -> dict[str, nn.Module]:
        """What a checkpoint holds, by the prefix of its tensors' names."""
        modules = {"model": self.model}
        if self._normalises:
            modules["statistics"] = nn.ModuleList(self._statistics)
        return modules

    def round(self) -> dict[str, float]:
        """One round, and its figures. It depends only on the weights, the progress, and any replay buffer."""
        self._figures.clear()
        self._round(np.random.default_rng([self.settings.run.seed, self.progress.rounds]))
        self.progress.rounds += 1
        figures = {name: float(np.mean(values)) for name, values in self._figures.items()}
        return figures | {"alpha": self.progress.alpha}

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        budget = self.settings.budget
        by_time = self.progress.seconds / (budget.minutes * 60 or math.inf)
        by_episodes = self.progress.episodes / (budget.episodes or math.inf)
        by_steps = self.progress.steps / (budget.total_steps or math.inf)
        return min(1.0, max(by_time, by_episodes, by_steps))

    @property
    def _normalises(self) -> bool:
        return self.policy()[0].normalised

    def _update_normalisers(self, observations: Tensor, group: Tensor) -> None:
        """Add padded observations [rows, inputs] to the statistics of their groups [rows], and pass those on."""
        networks = [part for module in self.modules().values() for part in module.modules() if isinstance(part, Hgrn)]
        for number, statistics in enumerate(self._statistics):
            statistics.add(observations[group == number][:, : len(statistics.mean)])
            for network in networks:
                normaliser = network.group(number).normaliser
                assert normaliser
                statistics.apply_to(normaliser)

    def _seed_torch(self, seed: int) -> None:
        """Seed only the generators that this learner draws from, which torch.manual_seed would not keep to."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)

    def _score_in_batches(self, episodes: int, play: Callable[[range], object]) -> Scores:
        scores = []
        with self.interrupts.allowed():
            for first in range(0, episodes, self.parallel_episodes):
                play(range(first, min(episodes, first + self.parallel_episodes)))
                scores.append(self.world.scores())
        return join_scores(scores)

    def _step(self, terms: Mapping[str, Tensor], *unlogged: Tensor) -> None:
        """Take one step down the sum of these losses."""
        learning_rate = self.settings.optimiser.learning_rate
        if self.settings.optimiser.decay:
            at_full_rate = self.settings.optimiser.full_rate_updates
            slowing = math.sqrt(at_full_rate / max(at_full_rate, self.progress.updates))
            learning_rate *= (1 - 0.99 * self.done) * slowing
        losses = torch.stack([*terms.values(), *unlogged])
        self.optimiser.step(losses.sum(), learning_rate)
        self.progress.updates += 1
        self._log({f"{name}_loss": loss for name, loss in zip(terms, losses.tolist(), strict=False)})

    def _log(self, figures: Mapping[str, float]) -> None:
        """The round reports the mean of each figure's values."""
        for name, value in figures.items():
            self._figures[name].append(value)

    def _log_scores(self) -> None:
        self._log({name: values.mean() for name, values in self.world.scores().items()})


def _find_device(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise CoveyError(
            f"The device {name} is not available: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Install a CUDA build of torch, or use --device cpu."
        )
    return torch.device(name)
