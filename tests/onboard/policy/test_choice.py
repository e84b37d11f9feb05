import numpy as np
import pytest
from handmade_policy import HandmadeNetwork, handmade
from msgspec.structs import replace
from toy_worlds import Cue, Mixed

from covey.onboard import CoveyError
from covey.onboard.policy.choice import Chooser, agent_key
from covey.onboard.policy.world_spec import Group

DRAWS = 20_000
TICKS = np.arange(DRAWS, dtype=np.uint64)[:, None]
NO_MESSAGES = [[], [], []]


def group_with(actions, **space):
    return Group("agent", 2, (("cue", 3),), actions, **space)


def pilot_with(group, choice):
    return handmade(replace(Cue().spec, groups=(group,)), choice).pilot()


def test_actions_follow_the_probabilities_and_a_batch_draws_as_one_agent_does():
    chooser = Chooser(group_with(4), "sample", temperature=0.5)
    scores = np.append(0.5 * np.log([0.1, 0.2, 0.7]) + 5000, -np.inf)
    actions, _ = chooser.choose(np.tile(scores, (DRAWS, 1)), agent_key(9, np.full_like(TICKS, 4)), TICKS)
    np.testing.assert_allclose(np.bincount(actions, minlength=4) / DRAWS, [0.1, 0.2, 0.7, 0], atol=0.01)
    assert [chooser.choose(scores, agent_key(9, 4), tick)[0] for tick in range(50)] == actions[:50].tolist()


def test_the_parts_of_a_multi_discrete_action_are_drawn_independently():
    chooser = Chooser(group_with(5, action_counts=(2, 3)), "sample")
    scores = np.log([0.4, 0.6, 0.1, 0.2, 0.7])
    actions, probabilities = chooser.choose(np.tile(scores, (DRAWS, 1)), agent_key(9, np.full_like(TICKS, 4)), TICKS)
    joint = np.bincount(3 * actions[:, 0] + actions[:, 1]).reshape(2, 3) / DRAWS
    np.testing.assert_allclose(joint, np.outer([0.4, 0.6], [0.1, 0.2, 0.7]), atol=0.01)
    np.testing.assert_allclose(probabilities[0], np.exp(scores))
    assert [chooser.choose(scores, agent_key(9, 4), tick)[0].tolist() for tick in range(50)] == actions[:50].tolist()


@pytest.mark.parametrize("choice", ["greedy", "sample"])
def test_a_multi_discrete_pilot_adds_each_parts_start_and_obeys_its_mask(choice):
    pilot = pilot_with(group_with(5, action_counts=(2, 3), action_starts=(-1, 10)), choice)
    decision = pilot.run_tick(np.ones(3), NO_MESSAGES, mask=[True, False, False, False, True])
    assert decision.action.tolist() == [-1, 12]
    assert decision.plain_action == [0, 2]
    with pytest.raises(CoveyError, match="one of 2 and one of 3 actions"):
        pilot.run_tick(np.ones(3), NO_MESSAGES, mask=[True, True, False, False, False])


def test_continuous_actions_are_a_squashed_normal():
    chooser = Chooser(group_with(2, continuous=True), "continuous")
    scores = np.array([0.3, -1, np.log(0.5), np.log(0.1)])
    actions, _ = chooser.choose(np.tile(scores, (DRAWS, 1)), agent_key(0, 0), TICKS)
    np.testing.assert_allclose(np.arctanh(actions).mean(0), [0.3, -1], atol=0.01)
    np.testing.assert_allclose(np.arctanh(actions).std(0), [0.5, 0.1], atol=0.01)
    np.testing.assert_allclose(chooser.choose(scores, agent_key(0, 0), 7)[0], actions[7])


def test_sampled_actions_are_scaled_to_their_bounds_and_never_pass_them():
    chooser = Chooser(group_with(2, continuous=True, action_bounds=((0.1, 0.3), (-4, 0))), "continuous")
    scores = np.array([[50, -50, -5, -5], [0, np.arctanh(0.5), -5, -5]])
    (extreme, inside), _ = chooser.choose(scores, agent_key(0, 0), TICKS[:2])
    assert extreme.tolist() == [0.3, -4]
    np.testing.assert_allclose(inside, [0.2, -1], atol=0.03)


def test_a_direct_action_is_the_networks_output_within_any_bounds():
    observation = np.array([3, -2, 1])
    free = pilot_with(group_with(3, continuous=True), "direct").run_tick(observation, NO_MESSAGES)
    assert free.action.tolist() == free.plain_action == free.scores.tolist()
    assert np.abs(free.action).max() > 1 and not len(free.probabilities)
    pilot = pilot_with(group_with(3, continuous=True, action_bounds=((-0.5, 0.25),) * 3), "direct")
    np.testing.assert_array_equal(pilot.run_tick(observation, NO_MESSAGES).action, free.action.clip(-0.5, 0.25))
    with pytest.raises(CoveyError, match="takes no action mask"):
        pilot.run_tick(observation, NO_MESSAGES, mask=[True] * 3)


def test_groups_may_differ_in_their_kind_of_action():
    first, second, third = Mixed.groups
    groups = first, replace(second, action_counts=(2, 2)), replace(third, continuous=True)
    policy = HandmadeNetwork(replace(Mixed().spec, groups=groups), ["greedy", "sample", "continuous"]).policy()
    pilots = [policy.pilot(group=group) for group in range(3)]
    actions = [pilot.run_tick(np.ones(pilot.inputs), NO_MESSAGES).action for pilot in pilots]
    assert [np.shape(action) for action in actions] == [(), (2,), (5,)]


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"action_counts": (2, 3)}, "4 actions, but its parts"),
        ({"action_starts": (1, 2)}, "needs 1 action starts"),
        ({"action_bounds": ((0, 1),) * 4}, "can have no bounds"),
        ({"continuous": True, "action_starts": (1,)}, "no counts or starts"),
        ({"continuous": True, "action_bounds": ((0, 1),)}, "4 action dimensions, but 1 bounds"),
        ({"continuous": True, "action_bounds": ((1, 0),) * 4}, "the lower first"),
        ({"continuous": True, "action_bounds": ((0, np.inf),) * 4}, "finite"),
    ],
)
def test_an_action_space_that_contradicts_itself_is_refused(space, words):
    with pytest.raises(CoveyError, match=words):
        group_with(4, **space)
