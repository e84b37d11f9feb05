"""Copies of magent2's adversarial_pursuit_v4, with Covey's view and counts."""

from collections.abc import Sequence
from typing import Any

import magent2
import numpy as np
from magent2.environments.adversarial_pursuit.adversarial_pursuit import default_reward_args, get_config

from ..contract import Array, Floats
from ..grid import write_bits
from ..kernel import kernel
from .settings import BITS, WALL_SHARE, PursuitSettings

_CHANNELS = 0, 1, 3
"""Walls, the agent's side and the other side. The engine's two channels of health repeat these: nobody is hurt."""
_MOST_LISTED_WALLS = 9000
"""The engine lists its walls into a buffer of 10,000, without checking."""


class Engines:
    """One game for each copy. Lists are by side: PREDATORS, then PREY."""

    def __init__(self, settings: PursuitSettings, randoms: Sequence[np.random.Generator]) -> None:
        self._sides = settings.sides()
        self._size = settings.size
        self._view_indices = [side.view().indices for side in self._sides]
        self.games = [self._new_game(settings, int(random.integers(1 << 31))) for random in randoms]
        self.cells = [np.zeros((len(randoms), side.agents, 2), np.int64) for side in self._sides]
        """For each side, the corner of each body that is nearest to the origin."""
        self.rewards = [np.zeros((len(randoms), side.agents), np.float32) for side in self._sides]
        self._read_games()

    def _new_game(self, settings: PursuitSettings, seed: int) -> Any:
        config = get_config(settings.size, False, seed, **default_reward_args)
        config.agent_type_dict["predator"]["view_range"] = magent2.gridworld.CircleRange(settings.r_obs)
        game = magent2.GridWorld(config)
        game.reset()
        game.add_walls(method="random", n=WALL_SHARE * settings.size**2)
        for handle, side in zip(game.get_handles(), self._sides, strict=True):
            game.add_agents(handle, method="random", n=side.agents)
        return game

    def step(self, predators: Array, prey: Array) -> None:
        """Take each side's actions [copies, agents]."""
        for game, *by_side in zip(self.games, predators.astype(np.int32), prey.astype(np.int32), strict=True):
            for handle, actions in zip(game.get_handles(), by_side, strict=True):
                game.set_action(handle, actions)
            game.step()
        self._read_games()

    def _read_games(self) -> None:
        for copy, game in enumerate(self.games):
            for side, handle in enumerate(game.get_handles()):
                self.cells[side][copy] = game.get_pos(handle)
                self.rewards[side][copy] = game.get_reward(handle)
            game.clear_dead()  # which also clears the rewards

    def walls(self) -> Array:
        """The first copy's walls [n, 2], or none on a map that has too many to list."""
        if 4 * self._size + WALL_SHARE * self._size**2 >= _MOST_LISTED_WALLS:
            return np.zeros((0, 2))
        return np.array(self.games[0]._get_walls_info())

    def observe(self, side: int, out: Floats) -> None:
        for game, cells, rows in zip(self.games, self.cells[side], out, strict=True):
            view = game.get_observation(game.get_handles()[side])[0]
            _write_observations(view.reshape(len(view), -1, view.shape[-1]), self._view_indices[side], cells, rows)


@kernel
def _write_observations(view: Array, indices: Array, cell: Array, out: Array) -> None:
    """The engine's square view [agents, cells, channels] -> x, y, and each channel's visible cells."""
    for agent in range(len(out)):
        write_bits(cell[agent, 0], out[agent], 0, BITS)
        write_bits(cell[agent, 1], out[agent], BITS, BITS)
        for number, channel in enumerate(_CHANNELS):
            part = out[agent, 2 * BITS + number * len(indices) :]
            for slot in range(len(indices)):
                part[slot] = view[agent, np.uint64(indices[slot]), np.uint64(channel)]
