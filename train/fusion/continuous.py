"""SAC and MRF on a task with continuous actions, from a replay buffer."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...worlds.contract import Array, Scores, World, is_over
from ..learners.learner import TRAINING_SEEDS, Learner
from ..learners.optimiser import Optimiser
from ..network.shape import Shape
from ..settings import Settings
from . import losses
from .networks import TaskModel
from .surgery import without_conflict

ROUND_STEPS = 500
"""A round is whole episodes, of so many steps at least."""


class Batch(NamedTuple):
    observation: Tensor
    action: Tensor
    rewards: Tensor
    """The task's own, then its shaping terms."""
    following: Tensor
    going_on: Tensor


class TaskLearner(Learner):
    def __init__(self, world: World, settings: Settings) -> None:
        super().__init__(world, settings)
        group, terms = world.spec.groups[0], len(world.shaping_names)
        self._names = losses.head_names(world.shaping_names) if settings.objective == "mrf" else ["output"]
        self.model = TaskModel(group, settings.width, len(self._names) - 1, settings.alpha).to(self.device)
        self.target = copy.deepcopy(self.model.critics).requires_grad_(False)
        self.optimiser = Optimiser(self.model, settings, None)
        self._sizes = [group.inputs, group.actions, 1 + terms, group.inputs, 1]
        self._buffer, self._stored = np.zeros((settings.replay, sum(self._sizes)), np.float32), 0

    def policy(self) -> tuple[Shape, float]:
        return self.model.policy.shape, 1.0

    def modules(self) -> dict[str, torch.nn.Module]:
        return {"model": self.model, "target": self.target}

    def _round(self, random: np.random.Generator) -> None:
        torch.manual_seed(int(random.integers(1 << 62)))
        until = self.progress.steps + ROUND_STEPS
        while self.progress.steps < until and self.done < 1:
            self._episode(random)
        self.progress.alpha = self.model.log_alphas[-1].exp().item()

    def _episode(self, random: np.random.Generator) -> None:
        world, settings, progress = self.world, self.settings, self.progress
        world.reset(TRAINING_SEEDS + settings.seed, [progress.episodes])
        status = world.agent_status()
        assert status
        for step in range(world.spec.steps):
            before = world.observe()[0].copy()
            if progress.steps >= settings.warm_up:
                action = self._act(before)
            elif step == 0 or random.random() < 1 / settings.persistence:
                action = random.uniform(-1, 1, (1, self._sizes[1]))
            reward = world.step(action[None])
            row = [before, action, reward, world.shaping()[0], world.observe()[0], ~status.terminated]
            self._buffer[self._stored % settings.replay] = np.concatenate(row, 1)[0]
            self._stored, progress.steps = self._stored + 1, progress.steps + 1
            ready = progress.steps > settings.warm_up and self._stored > settings.batch  # a resumed buffer is empty
            if ready and progress.steps % settings.update_every == 0:
                self.update(self.sample(random))
            if is_over(world) or progress.steps == settings.total_steps:
                break
        progress.episodes += 1
        self._note_scores()

    @torch.no_grad()
    def _act(self, observation: Array) -> Array:
        return self.model.output(torch.from_numpy(observation).to(self.device)).draw().tanh().cpu().numpy()

    def evaluate(self, seed: int, episodes: int) -> Scores:
        def play(batch: range) -> None:
            self.world.reset(seed, batch)
            for _ in range(self.world.spec.steps):
                if not is_over(self.world):
                    self.world.step(self._act(self.world.observe()))

        torch.manual_seed(seed)
        return self._in_batches(episodes, play)

    def sample(self, random: np.random.Generator) -> Batch:
        rows = self._buffer[random.integers(min(self._stored, len(self._buffer)), size=self.settings.batch)]
        return Batch(*torch.from_numpy(rows).to(self.device).split(self._sizes, 1))

    def update(self, batch: Batch) -> None:
        """One step of every network. Each loss reaches only its own network's weights."""
        model, alphas = self.model, self.model.log_alphas.detach().exp()
        q = model.critics(torch.cat([batch.observation, batch.action], -1))
        errors = (q - self._targets(batch, alphas[-1])).square().mean((0, 1))
        terms = {"q": without_conflict(errors, model.critics.trunk(), model.critics.head())}

        output = model.output(batch.observation)
        log_policies = output.log_density(drawn := output.draw())[:, None]
        if model.teachers:
            terms["teachers"], log_teachers = self._teachers_loss(batch.observation, alphas[:-1])
            terms["weights"] = self._weights_loss(batch, q.detach().amin(0))
            terms["policy"] = self._output_loss(batch.observation, output.mean, drawn, log_policies[:, 0], alphas)
            log_policies = torch.cat([log_teachers, log_policies], 1)
        else:
            terms["policy"] = losses.actor_cost(log_policies, model.q(batch.observation, drawn.tanh()), alphas).mean()
        entropies = -log_policies.detach().mean(0)
        tuning = (model.log_alphas * (entropies + self._sizes[1])).sum()  # the entropy's target is −dim(A)

        self._step(terms, tuning * bool(self.settings.alpha_rate))
        self._figures["entropy"].append(entropies[-1].item())
        with torch.no_grad():
            if model.teachers:  # α_o is not in equation 14, so its tuning has no brake but this
                model.log_alphas[-1].clamp_(max=model.log_alphas[-2])
            torch._foreach_lerp_(list(self.target.parameters()), list(model.critics.parameters()), self.settings.tau)

    @torch.no_grad()
    def _targets(self, batch: Batch, alpha: Tensor) -> Tensor:
        """Every head's Q is the value of the output policy, so that draws the next action."""
        own, shaping = batch.rewards[:, 0], batch.rewards[:, 1:]
        if self.model.teachers:
            rewards = losses.head_rewards(own, shaping)
        else:
            rewards = (own + self.settings.shaping * shaping.sum(1))[:, None]
        output = self.model.output(batch.following)
        drawn = output.draw()
        ahead = self.target(torch.cat([batch.following, drawn.tanh()], -1)).amin(0)
        value: Tensor = ahead - alpha * output.log_density(drawn)[:, None]
        return self.settings.reward_scale * rewards + self.settings.gamma * batch.going_on * value

    def _teachers_loss(self, observation: Tensor, alphas: Tensor) -> tuple[Tensor, Tensor]:
        """Each is SAC's actor on its own head's Q. All their actions go through the critics at once."""
        model, teachers = self.model, self.model.teaching(observation)
        log_teachers = teachers.log_density(drawn := teachers.draw())
        q = model.q(observation.repeat_interleave(model.teachers, 0), drawn.tanh().flatten(0, 1))
        own_q = q.unflatten(0, (-1, model.teachers)).diagonal(dim1=1, dim2=2)
        # A cost depends only on its own teacher's scores, so one backward pass through the critics serves them all.
        costs = losses.actor_cost(log_teachers, own_q, alphas).mean(0)
        (slopes,) = torch.autograd.grad(costs.sum(), teachers.scores)
        linear = (slopes * (teachers.scores - teachers.scores.detach())).sum((0, 2)) + costs.detach()
        return without_conflict(linear, model.auxiliary.trunk(), model.auxiliary.head()), log_teachers

    def _weights_loss(self, batch: Batch, q: Tensor) -> Tensor:
        weights = self.model.weights(batch.observation, batch.action)
        if self.progress.updates % 20 == 0:
            self._note_heads(self._names, losses.split(weights.detach(), q[:, :-1])[0], q)
        return losses.weights_loss(weights, q, self.settings.regulariser)

    def _output_loss(
        self, observation: Tensor, mean: Tensor, drawn: Tensor, log_output: Tensor, alphas: Tensor
    ) -> Tensor:
        """Equation 14. No gradient goes through w: its slope, times a whole Q, would drown the slope of Q."""
        model, action, usual = self.model, drawn.tanh(), mean.detach()
        teachers = model.teaching(observation, frozen=True)
        log_teachers = teachers.log_density(drawn[:, None])
        with torch.no_grad():
            at_mean, weights = model.weights(observation, usual.tanh()), model.weights(observation, action)
        cost = losses.distillation_cost(log_output, log_teachers, losses.split(at_mean, at_mean)[0])
        if self.settings.second_term:
            q, limit = model.q(observation, action)[:, :-1], losses.GAP_LIMIT * self.settings.centred
            if self.settings.centred:
                q = q - model.q(observation, usual.tanh())[:, :-1]
                log_teachers, weights = log_teachers - teachers.log_density(usual[:, None]).detach(), at_mean
            cost = cost + losses.correction_cost(log_teachers, weights, q, alphas[:-1], limit)
        return cost.mean()
