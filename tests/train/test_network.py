import dataclasses

import numpy as np
import pytest
import torch
from shell import REFERENCE
from toy_worlds import Mixed

from covey.export.sources import read_trained
from covey.onboard.radio.model import Radio
from covey.train.learners.fresh import FreshLearner
from covey.train.learners.play import Episodes, play
from covey.train.network.hgrn import Hgrn
from covey.train.network.layers import Gru, Messages, attend
from covey.train.network.precision import matmul_context
from covey.train.network.routing import WindowRouter
from covey.train.network.shape import Shape
from covey.train.resolve import resolve
from covey.worlds import make_world
from covey.worlds.grid import MOVES
from covey.worlds.layout import picks, square


def ages(neighbours, exchanges):
    """[steps, agents, agents] -> fresh messages from every neighbour."""
    return np.repeat(neighbours[:, None].astype(np.int8) - 1, exchanges, axis=1)


@torch.no_grad()
def test_the_network_gives_the_authors_q_values_and_states():
    world = np.load(REFERENCE / "uav_mbs.npz")
    expected = np.load(REFERENCE / "sdrgn_small.npz")
    network = read_trained(REFERENCE / "sdrgn_small.ckpt").network
    group = torch.zeros(20, dtype=torch.int64)
    router = WindowRouter([ages(world["neighbours"][2], 2)], group, 1)
    output = network(torch.from_numpy(world["observation"][2]), torch.zeros(101, 20, 32), group, router)
    np.testing.assert_allclose(output.scores, expected["q"], atol=1e-4)
    np.testing.assert_allclose(output.state, expected["hidden"], atol=1e-4)


@torch.no_grad()
def test_hgat_over_three_groups_matches_the_authors():
    data = {name: torch.from_numpy(array) for name, array in np.load(REFERENCE / "hgat.npz").items()}
    shape = Shape((8,) * 3, (1,) * 3, width=8, heads=2, head_width=8, exchanges=1)
    layers = [network.exchange(0).hgat for network in Hgrn(shape).groups]
    for g, layer in enumerate(layers):
        names = {"query": f"fc_q.{g}", "key": f"fc_k.{g}", "value": f"fc_v.{g}", "across": f"fc_out_final.{g}"}
        names |= {f"outs.{sender}": f"fc_outs.{g}.{sender}" for sender in range(3)}
        layer.load_state_dict(
            {f"{a}.{end}": data[f"{b}.{end}"] for a, b in names.items() for end in ("weight", "bias")}
        )
    group = data["group"]
    inputs = data["input"]

    def by_group(function):
        return torch.stack([function(layer) for layer in layers])[group, torch.arange(12)]

    messages = Messages(*by_group(lambda layer: layer.keys_and_values(inputs)).chunk(2, -1), inputs, inputs)
    received = WindowRouter([ages(data["neighbours"].numpy()[None], 1)], group, 3).route(0, messages)
    _, attended = attend(by_group(lambda layer: layer.queries(inputs)), received, shape)
    np.testing.assert_allclose(by_group(lambda layer: layer.combine(attended)), data["output"], atol=1e-5)


@torch.no_grad()
def test_the_gru_is_torchs():
    ours = Gru(5, 4)
    theirs = torch.nn.GRUCell(5, 4)
    theirs.weight_ih, theirs.bias_ih = ours.from_input.parameters()
    theirs.weight_hh, theirs.bias_hh = ours.from_state.parameters()
    inputs = torch.randn(3, 5)
    state = torch.randn(3, 4)
    torch.testing.assert_close(ours(inputs, state), theirs(inputs, state))


def new_learner(world, **settings):
    small = {"width": 16, "precision": "fp32", "worlds": 2, "other_teams": 0, "batch": 10, "learning_rate": 0.03}
    return FreshLearner(world, resolve(small | settings), None)


@pytest.mark.parametrize("new_world", [lambda: make_world("uav-mbs", {"steps": 12, "size": 60}), Mixed])
@pytest.mark.parametrize("algo", ["soft-hgrn", "maac"])
@pytest.mark.slow
def test_a_window_gives_what_playing_step_by_step_gave_with_late_messages_too(new_world, algo):
    learner = new_learner(new_world(), algo=algo)
    learner.round()
    batches = [Episodes(new_world(), range(2), Radio(loss=0.4, delay=0.3)), Episodes(new_world(), range(2, 3), Radio())]
    played = play(learner.model, batches, learner.hints, learner.progress.alpha, np.random.default_rng(0))
    prediction = learner.predict(learner.model, played)
    torch.testing.assert_close(prediction.value, played["value"], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(prediction.outputs["policy"].state[:-1], played["policy"][1:], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("transform", "direction"),
    [
        (lambda p: np.stack([p[..., 1], 1 - p[..., 0]], -1), lambda k: k + 2),
        (lambda p: p * [1, -1] + [0, 1], lambda k: -k),
    ],
    ids=["turned", "mirrored"],
)
@torch.no_grad()
def test_a_trained_policy_acts_the_same_on_a_turned_or_mirrored_map(transform, direction):
    world = make_world("uav-mbs", {"steps": 10})
    learner = new_learner(world)
    with torch.enable_grad():
        learner.round()
    random = np.random.default_rng(0)
    group = torch.zeros(20, dtype=torch.int64)
    pois = random.uniform(0.3, 0.7, (1, 120, 2))
    uavs = random.uniform(0.3, 0.7, (1, 20, 2))

    def scores(pois, uavs):
        world.place(pois, uavs)
        inputs = torch.from_numpy(world.features(learner.hints)).expand(3, -1, -1)
        router = WindowRouter([ages(world.neighbours().repeat(3, 0), 2)], group, 1)
        return learner.model.policy(inputs, torch.zeros(3, 20, 16), group, router).scores

    plain = scores(pois, uavs)
    ring = direction(np.arange(8)) % 8
    assert plain[..., :8].std(-1).mean() > 1e-3
    torch.testing.assert_close(
        scores(transform(pois), transform(uavs))[..., [*ring, *ring + 8, 16]], plain, atol=1e-4, rtol=0
    )


def test_large_layers_run_as_convolutions_give_the_same_values_and_gradients():
    layer = torch.nn.Linear(256, 512)
    rows = torch.randn(600, 256, requires_grad=True)
    with matmul_context(torch.device("cpu"), False, 256)():
        routed = layer(rows)
    assert "Addmm" not in routed.grad_fn.name()
    results = [(out, *torch.autograd.grad(out.square().mean(), [rows, layer.weight])) for out in (routed, layer(rows))]
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["surviving", "ctc", "pursuit"])
def test_a_grid_worlds_input_features_and_trained_policy_turn_with_its_view(name):
    world = make_world(name, {"steps": 10})
    learner = new_learner(world, note=8)
    spec = world.spec
    learner.round()
    seen = world.observe()[0]
    group = torch.from_numpy(spec.membership())
    settings = world.settings
    turned = seen.copy()
    pursuit = name == "pursuit"
    offsets = settings.sides()[0].view()[1] if pursuit else square(settings.r_obs)
    source = picks(offsets @ [[0, -1], [1, 0]], offsets).argmax(1)  # (x, y) becomes (−y, x)
    last = settings.size - 2 if pursuit else settings.size - 1 + 2 * settings.r_obs
    for row, old, (x, y), its in zip(turned, seen, world.positions()[0], group, strict=True):
        at = 0
        for part, length in spec.groups[its].observation:
            if part in ("x", "y"):
                row[at : at + length] = (last - y if part == "x" else x) >> np.arange(length) & 1
            elif length % len(offsets) == 0:
                row[at : at + length] = old[at : at + length].reshape(len(offsets), -1)[source].ravel()
            at += length

    @torch.no_grad()
    def scores(observations):
        network = learner.model.policy
        router = WindowRouter([ages(world.neighbours()[:1], 2)], group, len(spec.groups))
        inputs = network.preprocess(torch.from_numpy(observations), group)[None]
        return network(inputs, torch.zeros(1, spec.agents, 16), group, router).scores[0]

    np.testing.assert_allclose(
        learner.model.policy.preprocess(torch.from_numpy(seen), group), world.features(learner.hints)[0], atol=1e-4
    )
    moves = settings.sides()[0].actions if pursuit else MOVES
    after = picks(moves @ [[0, 1], [-1, 0]], moves).argmax(1)
    assert scores(seen)[:, :4].std(-1).mean() > 1e-3
    torch.testing.assert_close(scores(turned)[:, after], scores(seen)[:, : len(moves)], atol=1e-4, rtol=0)


@pytest.mark.parametrize("mirrored", [True, False])
def test_a_trained_policys_continuous_action_turns_with_the_map_and_mirrors_if_its_world_asks(mirrored):
    world = make_world("navigation", {"steps": 10})
    hints = dataclasses.replace(world.training_hints(), mirrored=mirrored)
    world.training_hints = lambda: hints
    learner = new_learner(world, note=8)
    learner.round()
    network = learner.model.policy
    group = torch.zeros(world.spec.agents, dtype=torch.int64)

    @torch.no_grad()
    def scores(matrix):
        turned = (world.observe()[0].reshape(len(group), -1, 2) @ matrix).reshape(len(group), -1)
        inputs = network.preprocess(torch.from_numpy(turned).float(), group)[None]
        router = WindowRouter([ages(world.neighbours()[:1], 2)], group, 1)
        return network(inputs, torch.zeros(1, len(group), 16), group, router).scores[0].numpy()

    mean, log_spread = np.split(scores(np.eye(2)), 2, axis=1)
    assert np.abs(mean).max() > 1e-3
    for matrix, is_shared in (np.array([[0, 1], [-1, 0]]), True), (np.array([[1, 0], [0, -1]]), mirrored):
        expected = np.hstack([mean @ matrix, log_spread @ np.abs(matrix)])
        assert np.allclose(scores(matrix), expected, rtol=1e-7, atol=1e-5) == is_shared
