"""SAC on a task of one agent with continuous actions, from a replay buffer."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...worlds.contract import Array, Scores, World, is_over
from ..network.shape import Shape
from ..settings import Settings
from . import rewards, sac
from .continuous_model import ContinuousModel
from .learner import TRAINING_SEEDS, Learner
from .objectives import LossTerms
from .optimiser import Optimiser

ROUND_STEPS = 500
"""A round is whole episodes, of so many steps at least."""
MEASURE_INTERVAL_STEPS = 100
"""How often the inputs' statistics take in the newest steps."""
REWARD_SIZE = 1.0
"""What an unknown reward is scaled to: the root mean square of its first values."""


class Transitions(NamedTuple):
    """Each is [rows, ...]."""

    observation: Tensor
    action: Tensor
    rewards: Tensor
    """The task's own reward, then its shaping terms."""
    next_observation: Tensor
    continues: Tensor
    """0 where the step ended in a termination, and otherwise 1."""


class TransitionBuffer:
    """A ring buffer, with one row for each step."""

    def __init__(self, capacity: int, world: World, device: torch.device) -> None:
        group = world.spec.groups[0]
        self._sizes = [group.inputs, group.actions, 1 + len(world.shaping_names), group.inputs, 1]
        self._rows = np.zeros((capacity, sum(self._sizes)), np.float32)
        self._device = device
        self.added = 0

    def add(self, parts: list[Array]) -> None:
        """Add one step, as arrays [1, ...] in the order of `Transitions`."""
        self._rows[self.added % len(self._rows)] = np.concatenate(parts, 1)[0]
        self.added += 1

    def sample(self, count: int, random: np.random.Generator) -> Transitions:
        return self._take(random.integers(min(self.added, len(self._rows)), size=count))

    def since(self, added: int) -> Transitions:
        """The steps that have come after so many, as far as they are still held."""
        return self._take(np.arange(max(added, self.added - len(self._rows)), self.added) % len(self._rows))

    def _take(self, indices: Array) -> Transitions:
        return Transitions(*torch.from_numpy(self._rows[indices]).to(self._device).split(self._sizes, 1))


class ContinuousSac(Learner):
    model: ContinuousModel

    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        self.model = self._make_model().to(self.device)
        self.target = copy.deepcopy(self.model.critics).requires_grad_(False)
        self.optimiser = Optimiser(self.model, settings)
        self._buffer = TransitionBuffer(settings.replay.replay, world, self.device)
        self._measured = 0
        """How many of the buffer's steps `_measure_scales` has seen."""
        self._action_size = world.spec.groups[0].actions

    def _make_model(self) -> ContinuousModel:
        return ContinuousModel(self.world.spec.groups[0], self.settings)

    def policy(self) -> tuple[Shape, float]:
        return self.model.policy.shape, 1.0

    def modules(self) -> dict[str, nn.Module]:
        return super().modules() | {"target": self.target}

    def evaluate(self, seed: int, episodes: int) -> Scores:
        def play_batch(numbers: range) -> None:
            self.world.reset(seed, numbers)
            for _ in range(self.world.spec.steps):
                if is_over(self.world):
                    break
                self.world.step(self._act(self.world.observe()))

        self._seed_torch(seed)
        return self._score_in_batches(episodes, play_batch)

    def _round(self, random: np.random.Generator) -> None:
        self._seed_torch(int(random.integers(1 << 62)))
        until = self.progress.steps + ROUND_STEPS
        while self.progress.steps < until and self.done < 1:
            self._episode(random)
        self.progress.alpha = self.model.log_alphas[-1].exp().item()

    def _episode(self, random: np.random.Generator) -> None:
        world = self.world
        replay = self.settings.replay
        with self.interrupts.allowed():
            world.reset(TRAINING_SEEDS + self.settings.run.seed, [self.progress.episodes])
        status = world.agent_status()
        assert status
        for step in range(world.spec.steps):
            observation = world.observe()[0].copy()
            if self.progress.steps >= replay.warm_up:
                action = self._act(observation)
            elif step == 0 or random.random() < 1 / replay.persistence:
                action = random.uniform(-1, 1, (1, self._action_size))
            with self.interrupts.allowed():
                reward = world.step(action[None])
            self._buffer.add([observation, action, reward, world.shaping()[0], world.observe()[0], ~status.terminated])
            self.progress.steps += 1
            if self._update_is_due():
                self._measure_scales()
                self.update(self.sample(random))
            if is_over(world) or self.progress.steps == self.settings.budget.total_steps:
                break
        self.progress.episodes += 1
        self._log_scores()

    def _update_is_due(self) -> bool:
        replay = self.settings.replay
        has_batch = self._buffer.added > self.settings.optimiser.batch  # a resumed run's buffer starts empty
        return has_batch and self.progress.steps > replay.warm_up and self.progress.steps % replay.update_every == 0

    def _measure_scales(self) -> None:
        """Bring the normaliser up to date, and find the rewards' scale if that is still unknown."""
        needs_reward_scale = not self._reward_scale
        stale = not self._measured or self._buffer.added >= self._measured + MEASURE_INTERVAL_STEPS
        if not (needs_reward_scale or (self._normalises and stale)):
            return
        steps = self._buffer.since(self._measured)
        self._measured = self._buffer.added
        if self._normalises:
            self._update_normalisers(steps.observation, torch.zeros(len(steps.observation), device=self.device))
        if needs_reward_scale:
            self.progress.reward_scale = rewards.scale_to(REWARD_SIZE, self._head_rewards(steps.rewards))

    @property
    def _reward_scale(self) -> float:
        return self.settings.learner.reward_scale or self.progress.reward_scale

    @torch.no_grad()
    def _act(self, observation: Array) -> Array:
        inputs = self.model.preprocess(torch.from_numpy(observation).to(self.device))
        return self.model.distribution(inputs).draw().tanh().cpu().numpy()

    def sample(self, random: np.random.Generator) -> Transitions:
        """A batch from the buffer, with its observations normalised."""
        batch = self._buffer.sample(self.settings.optimiser.batch, random)
        return batch._replace(
            observation=self.model.preprocess(batch.observation),
            next_observation=self.model.preprocess(batch.next_observation),
        )

    def update(self, batch: Transitions) -> None:
        """Take one step of every network. Each loss reaches only its own network's weights."""
        model = self.model
        alphas = model.log_alphas.detach().exp()
        q = model.critics(torch.cat([batch.observation, batch.action], -1))
        errors = (q - self.targets(batch, alphas[-1])).square().mean((0, 1))
        critic_loss = self._critic_loss(errors)
        actor_terms, log_policies = self._actor_losses(batch, q, alphas)

        entropies = -log_policies.detach().mean(0)
        tuning_loss = (model.log_alphas * (entropies + self._action_size)).sum()  # the entropy's target is −dim(A)
        tuning_weight = 1 if self.settings.learner.alpha_rate else 0
        self._step({"q": critic_loss, **actor_terms}, tuning_weight * tuning_loss)
        self._log({"entropy": entropies[-1].item()})
        with torch.no_grad():
            tau = self.settings.replay.tau
            torch._foreach_lerp_(list(self.target.parameters()), list(model.critics.parameters()), tau)

    @torch.no_grad()
    def targets(self, batch: Transitions, alpha: Tensor) -> Tensor:
        """The critics' targets [rows, heads]. Every head's Q is the value of the one policy that acts."""
        distribution = self.model.distribution(batch.next_observation)
        drawn = distribution.draw()
        next_q = self.target(torch.cat([batch.next_observation, drawn.tanh()], -1)).amin(0)
        next_value = -sac.action_cost(distribution.log_probability(drawn)[:, None], next_q, alpha)
        reward = self._reward_scale * self._head_rewards(batch.rewards)
        return reward + self.settings.learner.gamma * batch.continues * next_value

    def _head_rewards(self, stored: Tensor) -> Tensor:
        """The task's reward and its shaping terms [rows, 1 + terms] -> what each head learns from [rows, heads]."""
        own = stored[:, :1]
        return own + stored[:, 1:].sum(1, keepdim=True) if self.settings.fusion.shaping else own

    def _critic_loss(self, errors: Tensor) -> Tensor:
        """`errors` has each head's mean squared error."""
        return errors.sum()

    def _actor_losses(self, batch: Transitions, q: Tensor, alphas: Tensor) -> tuple[LossTerms, Tensor]:
        """The terms of the loss, and the log density of an action that each head's policy drew [rows, heads]."""
        distribution = self.model.distribution(batch.observation)
        drawn = distribution.draw()
        log_policy = distribution.log_probability(drawn)[:, None]
        cost = sac.action_cost(log_policy, self.model.q(batch.observation, drawn.tanh()), alphas)
        return {"policy": cost.mean()}, log_policy
