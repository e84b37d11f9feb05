"""What the learners of HGRN share: playing, the temperature, and one update from a window with targets."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...onboard.radio.model import Radio
from ...worlds.contract import HintedWorld, Scores, World
from ..network.precision import matmul_context
from ..network.routing import WindowRouter
from ..network.shape import Shape
from ..network.symmetry import Symmetry
from ..settings import Settings
from . import rewards
from .distributions import Distribution
from .experience import Experience
from .learner import TRAINING_SEEDS, Learner
from .model import CENTRAL_CRITIC_EXCHANGES, Model, Prediction
from .objectives import OBJECTIVES, LossTerms
from .optimiser import Optimiser
from .play import Episodes, play

LEAST_ALPHA_SHARE = 1e-3
"""The temperature never falls below this share of its first value."""


class SwarmLearner(Learner):
    model: Model

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.hints = world.training_hints() if settings.network.aids and isinstance(world, HintedWorld) else None
        self.model = Model(settings, world.spec, self.hints, len(world.shaping_names)).to(self.device)
        self._always_lossy = bool(self.hints and self.hints.always_lossy)
        symmetry = None
        if self.hints and settings.network.symmetry:
            symmetry = Symmetry(self.model, self.hints, world.spec.groups)
        self.optimiser = Optimiser(self.model, settings, symmetry)
        self._precision = matmul_context(self.device, settings.run.precision == "auto", settings.network.width)

    def evaluate(self, seed: int, episodes: int) -> Scores:
        random = np.random.default_rng(seed)
        radio = Radio(loss=self.settings.learner.loss / 2 if self._always_lossy else 0.0, seed=seed)

        def play_batch(numbers: range) -> None:
            with self._precision():
                play(self.model, [Episodes(self.world, numbers, radio)], self.hints, self.progress.alpha, random)

        return self._score_in_batches(episodes, play_batch)

    def policy(self) -> tuple[Shape, float]:
        return self.model.networks["policy"].shape, self.model.temperature(self.progress.alpha)

    def collect(self, counts: Sequence[tuple[World, int]], epsilon: float, random: np.random.Generator) -> Experience:
        """Play so many training episodes of each world. The first world is the run's own, and gives the figures."""
        if self._normalises and not self.progress.episodes:
            # What a network makes of inputs in unknown units is not worth learning from. This play only measures them.
            self._measure_inputs(self._play(counts, epsilon, random))
        experience = self._play(counts, epsilon, random)
        if self._normalises:
            self._measure_inputs(experience)
        self._prepare_rewards(experience)
        self.progress.episodes += sum(count for _, count in counts)
        self.progress.steps += sum(team.live_steps() for team in experience.teams())
        self._log_scores()
        return experience

    def predict(self, model: Model, window: Experience) -> Prediction:
        """Run a model, which may be a target model, over all steps of a window at once."""
        groups = model.networks["policy"].shape.attention_groups
        routers = {name: WindowRouter(window.ages, window.group, groups) for name in model.networks}
        if model.central_critic:
            shapes = [(len(ages), CENTRAL_CRITIC_EXCHANGES, *ages.shape[2:]) for ages in window.ages]
            routers["critic"] = WindowRouter([np.zeros(shape, np.int8) for shape in shapes], window.group, groups)
        with self._precision():
            prediction: Prediction = model(window.columns, window.group, routers, self.progress.alpha)
        return prediction

    def _play(self, counts: Sequence[tuple[World, int]], epsilon: float, random: np.random.Generator) -> Experience:
        settings = self.settings
        episodes = []
        first = self.progress.episodes
        for world, count in counts:
            radio = Radio(loss=self._draw_loss(random), seed=TRAINING_SEEDS + settings.run.seed)
            episodes.append(Episodes(world, range(first, first + count), radio))
            first += count
        credit = settings.learner.credit and isinstance(self.world, HintedWorld)
        shaping = settings.fusion.shaping or settings.objective == "mrf"
        alpha = self.progress.alpha
        with self._precision(), self.interrupts.allowed():
            return play(
                self.model, episodes, self.hints, alpha, random, epsilon=epsilon, credit=credit, shaping=shaping
            )

    def _draw_loss(self, random: np.random.Generator) -> float:
        """The share of messages that the radio model loses in one round."""
        most = self.settings.learner.loss
        if self._always_lossy:
            return most * random.uniform(0, 1)
        return most * max(0.0, random.uniform(-1, 1))  # half of all rounds lose nothing

    def _measure_inputs(self, experience: Experience) -> None:
        inputs = experience["inputs"]
        group = experience.group.expand(inputs.shape[:2])
        active = experience.columns.get("active", group >= 0)
        self._update_normalisers(inputs[active], group[active])

    def _prepare_rewards(self, experience: Experience) -> None:
        settings = self.settings.learner
        if "shaping" in experience.columns and self.settings.objective != "mrf":
            experience["reward"].add_(experience.columns.pop("shaping").sum(-1))
        rewards.credit_late_rewards(experience, settings.gamma)
        if not (settings.reward_scale or self.progress.reward_scale):
            sizes = experience["reward"]
            if "shaping" in experience.columns:
                sizes = sizes + experience["shaping"].abs().sum(-1)
            self.progress.reward_scale = rewards.scale_for_returns(sizes, settings.gamma)
        for name in experience.columns.keys() & rewards.REWARD_COLUMNS:
            experience[name].mul_(settings.reward_scale or self.progress.reward_scale)

    def _update(self, window: Experience) -> None:
        """Take one step towards the window's `target` column."""
        prediction = self.predict(self.model, window)
        active = window.columns.get("active")
        if active is not None:
            prediction = prediction.only(active)
            window = Experience({name: column[active] for name, column in window.columns.items()}, [], window.group)
        self._step(self._loss_terms(prediction, window))
        if self.settings.objective != "greedy-q":
            with torch.no_grad():
                entropy = prediction.policy.entropy()
            self.progress.alpha = self._tuned_alpha(self.progress.alpha, entropy, prediction.policy)
            self._log({"entropy": entropy.mean().item()})

    def _loss_terms(self, prediction: Prediction, window: Experience) -> LossTerms:
        terms = self._objective(prediction, window)
        outputs = dict(prediction.outputs)
        if self._actor_waits():
            del terms["policy"]
            del outputs["policy"]
        for output in outputs.values():
            facts = output.belief.shape[-1]
            if facts:
                error = (output.belief - window["privileged"][..., :facts]).square().mean()
                terms["belief"] = terms.get("belief", 0) + self.settings.learner.belief * error
        return terms

    def _objective(self, prediction: Prediction, window: Experience) -> LossTerms:
        return OBJECTIVES[self.settings.objective](prediction, window, self.progress.alpha, self.settings.learner.trust)

    def _actor_waits(self) -> bool:
        """A delayed actor sits out every second update."""
        return self.settings.objective == "sac" and self.settings.learner.delayed and self.progress.updates % 2 == 0

    def _tuned_alpha(self, alpha: float, entropy: Tensor, policy: Distribution) -> float:
        """Move log α so that the entropy meets its target, a share of the largest that the policy could have."""
        settings = self.settings.learner
        share = settings.entropy + self.done * (settings.final_entropy - settings.entropy)
        shortfall = (policy.entropy_target(share) - entropy).mean().item()
        return max(alpha * math.exp(settings.alpha_rate * shortfall), settings.alpha * LEAST_ALPHA_SHARE)
