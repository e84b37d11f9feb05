"""What the learners of HGRN share: the model, its temperature, and one update from a window with targets."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...onboard.radio.model import Radio
from ...worlds.contract import HintedWorld, Scores, World
from ..network.hgrn import NO_ACTION
from ..network.products import products
from ..network.routing import WindowRouter
from ..network.shape import Shape
from ..network.symmetry import Symmetry
from ..settings import Settings
from . import losses
from .experience import Experience
from .learner import TRAINING_SEEDS, Learner
from .model import Model, Verdict
from .optimiser import Optimiser
from .play import Batch, play

RETURN_SIZE = 2.0
"""What an unknown reward is scaled to: the root mean square of its first discounted returns."""


class SwarmLearner(Learner):
    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.aids = world.training_hints() if settings.aids and isinstance(world, HintedWorld) else None
        self.model = Model(settings, world.spec, self.aids, len(world.shaping_names)).to(self.device)
        symmetry = Symmetry(self.model, self.aids) if self.aids and settings.symmetry else None
        self.optimiser = Optimiser(self.model, settings, symmetry)
        self._precision = products(self.device, settings.precision == "auto", settings.width)

    def evaluate(self, seed: int, episodes: int) -> Scores:
        random = np.random.default_rng(seed)

        def play_batch(batch: range) -> None:
            with self._precision():
                batches = [Batch(self.world, batch, Radio(seed=seed))]
                play(self.model, batches, self.aids, False, self.progress.alpha, 0.0, random)

        return self._in_batches(episodes, play_batch)

    def policy(self) -> tuple[Shape, float]:
        return self.model.networks["policy"].shape, self.model.temperature(self.progress.alpha)

    def modules(self) -> dict[str, torch.nn.Module]:
        return {"model": self.model}

    def _play(self, counts: Sequence[tuple[World, int]], epsilon: float, random: np.random.Generator) -> Experience:
        """Play so many episodes of each world. The first is the run's own, and gives the figures."""
        batches = []
        for world, count in counts:
            loss = max(0.0, random.uniform(-1, 1)) * self.settings.loss  # half of all rounds lose nothing
            episodes = range(self.progress.episodes, self.progress.episodes + count)
            batches.append(Batch(world, episodes, Radio(loss=loss, seed=TRAINING_SEEDS + self.settings.seed)))
            self.progress.episodes += count
        credit = self.settings.credit and isinstance(self.world, HintedWorld)
        shaping = self.settings.shaping or self.settings.objective == "mrf"
        with self._precision():
            experience = play(self.model, batches, self.aids, credit, self.progress.alpha, epsilon, random, shaping)
        if "shaping" in experience.columns and self.settings.objective != "mrf":
            experience["reward"].add_(experience.columns.pop("shaping").sum(-1))
        terms = experience["shaping"].abs().sum(-1) if "shaping" in experience.columns else 0
        scale = self.settings.reward_scale or self._measured_scale(experience["reward"] + terms)
        for name in {"reward", "shaping"} & experience.columns.keys():
            experience[name].mul_(scale)
        self.progress.steps += sum(team.live_steps() for team in experience.teams())
        self._note_scores()
        return experience

    def _measured_scale(self, reward: Tensor) -> float:
        if not self.progress.reward_scale and reward.any():
            nothing = torch.zeros_like(reward)
            earned = losses.returns(reward[:-1], nothing, nothing, self.settings.gamma, trace=1)
            self.progress.reward_scale = RETURN_SIZE / earned[earned != 0].square().mean().sqrt().item()
        return self.progress.reward_scale

    def _judge(self, model: Model, window: Experience) -> Verdict:
        pools = model.networks["policy"].shape.pools
        posts = {name: WindowRouter(window.ages, window.group, pools) for name in model.networks}
        if model.central_critic:
            everyone = [np.zeros((len(ages), 2, *ages.shape[2:]), np.int8) for ages in window.ages]
            posts["critic"] = WindowRouter(everyone, window.group, pools)
        with self._precision():
            verdict: Verdict = model(window.columns, window.group, posts, self.progress.alpha)
        return verdict

    def _update(self, window: Experience) -> None:
        """One step towards the window's `target` column."""
        verdict = self._judge(self.model, window)
        if (active := window.columns.get("active")) is not None:
            verdict, columns = verdict.only(active), {name: column[active] for name, column in window.columns.items()}
            window = Experience(columns, [], window.group)
        self._step(self._losses(verdict, window))
        if self.settings.objective != "greedy-q":
            entropy, allowed = losses.entropy(verdict.log_policy.detach()), verdict.outputs["policy"].scores > NO_ACTION
            self.progress.alpha = self._tuned(self.progress.alpha, entropy, allowed)
            self._figures["entropy"].append(entropy.mean().item())

    def _losses(self, verdict: Verdict, window: Experience) -> dict[str, Tensor]:
        terms = self._objective(verdict, window)
        for name, output in verdict.outputs.items():
            if (facts := output.belief.shape[-1]) and not (name == "policy" and self._actor_waits()):
                error = (output.belief - window["privileged"][..., :facts]).square().mean()
                terms["belief"] = terms.get("belief", 0) + self.settings.belief * error
        return terms

    def _objective(self, verdict: Verdict, window: Experience) -> dict[str, Tensor]:
        objective, alpha, target = self.settings.objective, self.progress.alpha, window["target"]
        log_taken = losses.taken(verdict.log_policy, window["action"])
        terms = {}
        if objective == "soft-q" and self.model.baseline is not None:
            terms["q"], terms["policy"] = losses.split_soft_q_loss(
                verdict.value, log_taken, window["log_played"], target, alpha
            )
        elif objective == "ppo":
            soft_target = target - alpha * window["log_played"]
            terms["q"] = losses.q_loss(verdict.value, soft_target)
            terms["policy"] = losses.ppo_loss(log_taken, window["log_played"], soft_target - window["value"])
        else:
            terms["q"] = losses.q_loss(losses.taken(verdict.q, window["action"]), target)
        if objective == "sac" and not self._actor_waits():
            spread = terms["q"].detach().sqrt() + 1e-8  # keeps its size independent of the rewards' scale
            terms["policy"] = losses.actor_loss(verdict.q, verdict.log_policy, alpha) / spread
        return terms

    def _actor_waits(self) -> bool:
        return self.settings.objective == "sac" and self.settings.delayed and self.progress.updates % 2 == 0

    def _tuned(self, alpha: float, entropy: Tensor, allowed: Tensor) -> float:
        """Move log α so that the entropy meets its target, a share of ln(number of actions)."""
        settings = self.settings
        share = settings.entropy + self.done * (settings.final_entropy - settings.entropy)
        shortfall = (share * allowed.sum(-1).log() - entropy).mean().item()
        return max(alpha * math.exp(settings.alpha_rate * shortfall), settings.alpha * 1e-3)
