"""Replay, `explain`, the tables and the page, for networks and actions that are nothing like HGRN's."""

import functools
import math

import numpy as np
import pytest
import torch
from handmade_policy import handmade
from recorded_flights import RecordedFleet, cells, view
from shell import covey
from stored_policies import altered
from torch import nn
from torch_geometric.nn import SAGEConv
from user_worlds import Exits

from covey.export import export_module
from covey.onboard import CoveyError, load_policy
from covey.onboard.policy.loading import Policy
from covey.onboard.policy.world_spec import Group, WorldSpec
from covey.onboard.record.replay import replay
from covey.sim_bridge import fly
from covey.viewer import load_flight
from covey.viewer.explain import explain

ACTION_SPACES = {
    "from minus one": ("sample", {"actions": 3, "action_starts": (-1,)}),
    "multi-discrete": ("sample", {"actions": 5, "action_counts": (2, 3), "action_starts": (10, -1)}),
    "continuous": ("continuous", {"actions": 2, "continuous": True, "action_bounds": ((0, 5), (-2, 2))}),
    "direct": ("direct", {"actions": 2, "continuous": True}),
}
TICKS = 12


@functools.cache
def policy_with(action_space):
    choice, actions = ACTION_SPACES[action_space]
    group = Group("robot", 3, (("range", 4), ("battery", 1)), **actions)
    return handmade(WorldSpec("lab:make", {}, (group,), TICKS, 5, "euclidean", 1), choice)


@pytest.mark.parametrize("action_space", ACTION_SPACES)
def test_every_kind_of_action_replays_and_is_reported_as_the_environment_takes_it(action_space, tmp_path):
    policy = policy_with(action_space)
    fleet = RecordedFleet(tmp_path).fly(policy, range(TICKS))
    taken = np.array([[decision.action for decision in decisions] for decisions in fleet.decisions])
    for replayed_on in None, Policy(altered(policy.file, origin={"twin": True})):
        result = replay(tmp_path, replayed_on)
        assert result.decisions.total() == 3 * TICKS and not result.differs

    explained = explain(tmp_path, "1", 7).as_json()
    assert explained["flown"] == explained["choice"]["action"] == taken[7, 1].tolist()
    reports_attention = [messages[0]["attention"] is not None for messages in explained["heard"]]
    assert reports_attention == [True, False, False] and set(explained["without"]) == {0, 2}

    ticks = load_flight(tmp_path).ticks
    assert not ticks["held"].any()
    np.testing.assert_array_equal(ticks["action"].tolist(), np.concatenate(taken))
    if taken.ndim == 3:
        assert ticks[["action_0", "action_1"]].to_numpy().tolist() == np.concatenate(taken).tolist()
        assert (ticks["action_0"].dtype == "Int64") == (action_space == "multi-discrete")
    else:
        assert ticks["action"].min() == -1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action_space", "on_page", "in_terminal"),
    [
        ("from minus one", "{}", "action {}"),
        ("multi-discrete", "[0]={}, [1]={}", "[0]={}, [1]={}"),
        ("continuous", "{:.2f}, {:.2f}", "{:.3f}, {:.3f}"),
        ("direct", "{:.2f}, {:.2f}", "{:.3f}, {:.3f}"),
    ],
)
def test_the_page_and_the_terminal_name_every_kind_of_action(action_space, on_page, in_terminal, visit, tmp_path):
    fleet = RecordedFleet(tmp_path / "logs").fly(policy_with(action_space), range(TICKS))
    decision = fleet.decisions[7][1]
    parts = np.ravel(decision.action).tolist()
    printed = covey("explain", fleet.logs, "--agent", 1, "--tick", 7).stdout
    assert printed.startswith(f"Agent 1 chose {in_terminal.format(*parts)} at tick 7")

    page = visit(view(fleet.logs, tmp_path / "a.html"))
    page.select_option("#agent", "1")
    page.locator("#time").fill("7")
    assert page.inner_text("#outcome") == f"chose {on_page.format(*parts)}"
    assert len(cells(page, "actions")) == len(decision.probabilities)
    marked = page.locator("#actions .chosen th").all_inner_texts()
    assert sorted(marked) == (on_page.format(*parts).split(", ") if len(decision.probabilities) else [])
    header = page.locator("#heard thead th").all_inner_texts()
    assert header == ["sender", "attention 1", "message 1", "message 2", "message 3"]


class SageLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = SAGEConv(2, 8)
        self.lstm = nn.LSTMCell(8, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, observation, edge_index, state):
        hidden, cell = self.lstm(self.convolution(observation, edge_index), state)
        return self.head(hidden), (hidden, cell)


class Reflex(nn.Linear):
    """It has no state, and reads no neighbour."""

    def forward(self, observation, edge_index):
        return super().forward(observation)


@pytest.fixture(scope="module")
def users_flights(tmp_path_factory):
    """Real nodes fly two of a user's modules in a world that has no positions, and that agents leave."""
    folder = tmp_path_factory.mktemp("modules")
    torch.manual_seed(0)
    example = (torch.randn(3, 2), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))
    state = (torch.zeros(3, 8), torch.zeros(3, 8))
    for name, network, arguments in ("lstm", SageLstm(), (*example, state)), ("reflex", Reflex(2, 3), example):
        export_module(network.eval(), folder / f"{name}.covey", example=arguments, choice="sample")
        fly(folder / f"{name}.covey", world=Exits, episodes=4, out=folder / name)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "reflex"])
def test_a_users_module_flies_replays_and_is_shown(name, users_flights, visit, tmp_path):
    flight = users_flights / name
    tables = load_flight(flight)
    decided = tables.ticks[~tables.ticks["held"]]
    result = replay(flight)
    assert (result.decisions.total(), result.differs, result.largest_gap) == (len(decided), False, 0)
    assert tables.ticks[["x", "y"]].isna().all(axis=None)
    assert tables.ticks["held"].any() and tables.ticks["action"].isna().equals(tables.ticks["held"])
    assert tables.messages.empty == (name == "reflex")

    explained = explain(flight, "1", 3).as_json()
    assert explained["position"] is None and explained["choice"]["action"] == explained["flown"]
    assert math.isclose(sum(explained["choice"]["probabilities"]), 1, abs_tol=1e-3)
    assert "Attention" not in covey("explain", flight, "--agent", 1, "--tick", 3).stdout

    page = visit(view(flight, tmp_path / "a.html"))
    page.select_option("#agent", "1")
    assert page.inner_text("#outcome") == f"chose {explained['flown']}"
    assert "drawn on a circle" in page.inner_text("#subtitle")
    if name == "lstm":
        assert cells(page, "heard") == [["itself", ""], ["agent 0", "on time"], ["agent 2", "on time"]]
    else:
        assert "exchanges no messages" in page.inner_text("#decision") and "message" not in page.inner_text("#key")


@pytest.mark.slow
def test_a_record_with_no_links_cannot_replay_a_policy_that_needs_them(users_flights):
    assert replay(users_flights / "lstm", load_policy(users_flights / "reflex.covey")).decisions
    with pytest.raises(CoveyError, match="does not say who could hear whom"):
        replay(users_flights / "reflex", load_policy(users_flights / "lstm.covey"))
