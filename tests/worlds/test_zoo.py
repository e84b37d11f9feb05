import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from covey.onboard import CoveyError
from covey.onboard.radio.model import Radio
from covey.sim_bridge.scoring import play_episodes
from covey.worlds import NAMES, make_world
from covey.worlds.picture import CELL_M, GROUP_COLOURS
from covey.worlds.zoo import parallel_env


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_our_worlds_pass_pettingzoos_own_tests(name):
    parallel_api_test(parallel_env(name, steps=15), num_cycles=20)
    parallel_seed_test(lambda: parallel_env(name, steps=15))


def test_a_pettingzoo_episode_is_the_one_that_eval_plays():
    env = parallel_env("ctc", steps=40)
    env.reset(seed=4)
    env.reset()
    while env.agents:
        *_, infos = env.step(dict(zip(env.agents, env.world.scripted()[0], strict=True)))
    scores = play_episodes("scripted", lambda: make_world("ctc", {"steps": 40}), 2, Radio(seed=4))
    assert infos["hunter_0"] == {name: values[1] for name, values in scores.items()}


@pytest.mark.parametrize("name", NAMES)
def test_max_cycles_state_and_render_work_as_in_pettingzoos_environments(name):
    steps, action = (8, [1.0, 0.0]) if name == "navigation" else (3, 0)
    env = parallel_env(name, max_cycles=steps, render_mode="rgb_array")
    env.reset(seed=0)
    first_picture = env.render()
    for _ in range(steps):
        assert env.agents
        observations, *_ = env.step(dict.fromkeys(env.agents, action))
    assert not env.agents
    assert env.state_space.contains(env.state())
    np.testing.assert_array_equal(env.state(), np.concatenate([observations[agent] for agent in env.possible_agents]))
    picture = env.render()
    assert picture.dtype == np.uint8 and picture.shape == first_picture.shape and picture.shape[2] == 3
    assert (picture != first_picture).any()
    x, y = env.positions()[env.possible_agents[-1]]
    if env.world.in_metres:
        x = int(x / CELL_M)
        y = int(y / CELL_M)
        scale = len(picture) // 41
    else:
        scale = len(picture) // env.world.settings.cells_across
    assert tuple(picture[-1 - y * scale, x * scale]) in GROUP_COLOURS


def test_mistakes_with_those_are_named():
    with pytest.raises(CoveyError, match=r"Unknown render_mode 'human'.*rgb_array"):
        parallel_env(render_mode="human")
    with pytest.raises(CoveyError, match="max_cycles = 3 and steps = 4"):
        parallel_env(max_cycles=3, steps=4)
    with pytest.raises(CoveyError, match=r"Call reset\(\) before state"):
        parallel_env().state()
