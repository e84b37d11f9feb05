"""The seeded radio model, and its batched form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.onboard.radio.model import ABSENT, NEVER, SPLIT_TICKS, Radio, Reception

TICKS = np.arange(50_000, dtype=np.uint64)


def fates(radio, sender=1, receiver=2, exchange=0):
    return radio.ticks_late(np.full_like(TICKS, sender), np.full_like(TICKS, receiver), TICKS, exchange)


def test_loss_is_independent_between_directions_exchanges_and_seeds():
    radio = Radio(loss=0.3)
    lost = fates(radio) >= NEVER
    assert lost.mean() == pytest.approx(0.3, abs=0.01)
    for other in fates(radio, 2, 1), fates(radio, exchange=1), fates(Radio(loss=0.3, seed=1)), np.roll(fates(radio), 1):
        assert (lost & (other >= NEVER)).mean() == pytest.approx(0.09, abs=0.01)


def test_bursts_keep_the_rate_and_come_in_runs():
    lost = fates(Radio(loss=0.3, burst=10)) >= NEVER
    assert lost.mean() == pytest.approx(0.3, abs=0.02)
    assert not (np.diff(np.flatnonzero(np.diff(lost))) % 10).any()


def test_each_further_tick_of_delay_has_the_same_chance():
    np.testing.assert_allclose(np.bincount(fates(Radio(delay=0.5))) / len(TICKS), [0.5, 0.25, 0.125, 0.125], atol=0.01)


def test_a_partition_cuts_the_swarm_in_two_both_ways():
    radio = Radio(partition=0.6)
    ab, ba, bc, ac = (fates(radio, *pair) >= NEVER for pair in [(0, 1), (1, 0), (1, 2), (0, 2)])
    assert (ab == ba).all()
    assert ((ab ^ bc) == ac).all()
    assert ab.mean() == pytest.approx(0.3, abs=0.04)
    assert not (np.diff(np.flatnonzero(np.diff(ab))) % SPLIT_TICKS).any()


@given(st.builds(Radio, st.floats(0, 1), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1), st.integers(0, 2**34)))
def test_a_batch_hears_each_neighbours_newest_message_as_a_node_would(radio):
    neighbours = np.random.default_rng(0).random((6, 1, 3, 3)) < 0.7
    neighbours |= np.eye(3, dtype=bool)
    reception = Reception(radio, 2, np.array([22]))
    for step in range(6):
        ages = reception.advance(neighbours[step])
        for exchange, _, receiver, sender in np.ndindex(ages.shape):
            usable = [
                age
                for age in range(min(step, 2) + 1)
                if neighbours[[step, step - age], 0, receiver, sender].all()
                and (sender == receiver or radio.ticks_late(sender, receiver, 22 + step - age, exchange) <= age)
            ]
            assert ages[exchange, 0, receiver, sender] == min(usable, default=ABSENT)
