"""Each value here is worked out by hand."""

from math import log

import pytest
import torch
from torch import tensor

from covey.train.learners import losses, sac

QUARTER = tensor([[0.25, 0.75]]).log()


def test_soft_value_is_alpha_log_sum_exp():
    assert losses.soft_value(tensor([0.0, 0.5 * log(3)]), 0.5).item() == pytest.approx(0.5 * log(4))


def test_sacs_state_value_is_expected_q_plus_entropy():
    entropy = 0.25 * log(4) + 0.75 * log(4 / 3)
    assert losses.entropy(QUARTER).item() == pytest.approx(entropy)
    assert sac.state_value(QUARTER, tensor([[4.0, 8.0]]), 2.0).item() == pytest.approx(7 + 2 * entropy)


@pytest.mark.parametrize(("trace", "first"), [(0, 1 + 0.5 * 20), (1, 1 + 0.5 * (17 + 4)), (0.5, 1 + 0.5 * (10 + 10.5))])
def test_returns_bootstrap_through_the_time_limit(trace, first):
    targets = losses.returns(tensor([1.0, 2.0]), tensor([10.0, 20, 30]), tensor([3.0, 4, 5]), 0.5, trace)
    assert targets.tolist() == [first, 2 + 0.5 * 30]


def test_q_loss_is_the_mean_squared_error_of_the_action_taken():
    q = losses.taken(tensor([[1.0, 2], [3, 4]]), tensor([1, 0]))
    assert losses.q_loss(q, tensor([4.0, 2])).item() == (4 + 1) / 2


def test_split_soft_q_loss_trains_v_on_the_error_and_the_policy_on_its_standard_score():
    value = tensor([1.0, 1], requires_grad=True)
    log_taken = tensor([-1.0, -2], requires_grad=True)
    for_v, for_policy = losses.split_soft_q_loss(value, log_taken, log_taken.detach(), tensor([3.5, -1]), 0.5, 0.2)
    (for_v + for_policy).backward()  # the errors are 3 and −1; standardised, 1 and −1
    assert for_v.item() == 5
    assert value.grad.tolist() == [-3, 1]
    assert log_taken.grad.tolist() == [-0.5, 0.5]


def test_split_soft_q_loss_leaves_out_a_sample_that_has_been_followed_far_enough():
    log_taken = tensor([0.3, 0.3]).log().requires_grad_()
    losses.split_soft_q_loss(tensor([0.0, 0]), log_taken, tensor([0.2, 0.2]).log(), tensor([1.0, -1]), 0, 0.2)[
        1
    ].backward()
    assert log_taken.grad.tolist() == [0, 0.5]


def test_actor_loss_climbs_the_soft_value():
    logits = QUARTER.clone().requires_grad_()
    sac.actor_loss(logits.log_softmax(-1), tensor([[4.0, 8.0]]), 2.0).backward()
    slope = 0.25 * 0.75 * (8 - 4 - 2 * log(3))  # of S3, along the second logit
    torch.testing.assert_close(logits.grad, tensor([[slope, -slope]]))


def test_ppo_loss_clips_only_gains():
    loss = losses.ppo_loss(tensor([0.3, 0.3]).log(), tensor([0.2, 0.2]).log(), tensor([5.0, 1]), 0.2)
    assert loss.item() == pytest.approx(-(1.2 - 1.5) / 2)
