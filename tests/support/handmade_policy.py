"""A policy that has nothing in common with HGRN, written directly in ONNX, and the same network in numpy.

Its stages take one agent, and take means and maxima over the slots, which any padding would change. It has three
exchanges: the first reports attention, and the second is 8-bit and reads the senders' groups. It has two recurrent
states, one updated by the first stage and one by the last.
"""

import numpy as np
import onnx.parser
from onnx import numpy_helper

from covey.export.verify import TrialFlight, TrialTick, pack_verified
from covey.onboard.policy.choice import score_count
from covey.onboard.policy.loading import Policy

WIDTH = 4

STAGES = (
    """(float[1, {inputs}] observation, float[1, 4] "state.hidden")
        => (float[1, 4] "next_state.hidden", float[1, 4] encoded, float[4] "message.0") {{
        product = MatMul(observation, encoder)
        encoded = Tanh(product)
        total = Add(encoded, "state.hidden")
        "next_state.hidden" = Tanh(total)
        "message.0" = ReduceMean <axes = [0], keepdims = 0> ("next_state.hidden")
    }}""",
    """(float[slots, 4] "heard.0")
        => (float[slots, {groups}] "attention.0", float[1, 4] mean, uint8[1, 4] "message.1") {{
        logits = MatMul("heard.0", query)
        "attention.0" = Softmax <axis = 0> (logits)
        mean = ReduceMean <axes = [0]> ("heard.0")
        positive = Greater(mean, zero)
        vote = Cast <to = 1> (positive)
        "message.1" = Cast <to = 2> (vote)
    }}""",
    """(uint8[slots, 4] "heard.1", float[slots, {groups}] "mask.1") => (float[1, 4] "message.2") {{
        votes = Cast <to = 1> ("heard.1")
        mean_vote = ReduceMean <axes = [0]> (votes)
        in_group = Exp("mask.1")
        shares = ReduceMean <axes = [0]> (in_group)
        mixed = MatMul(shares, mixer)
        "message.2" = Add(mean_vote, mixed)
    }}""",
    """(float[1, slots, 4] "heard.2", float[4] encoded, float[1, 4] mean, float[1, 4] "state.cell")
        => (float[1, 4] "next_state.cell", float[1, {scores}] scores) {{
        highest = ReduceMax <axes = [1], keepdims = 0> ("heard.2")
        change = Sub(highest, "state.cell")
        "next_state.cell" = Tanh(change)
        own = Add(encoded, mean)
        summary = Add(own, "next_state.cell")
        scores = MatMul(summary, head)
    }}""",
)


class HandmadeNetwork:
    def __init__(self, spec, choices):
        self.spec = spec
        self.choices = choices
        random = np.random.default_rng(0)
        self.weights = [
            {
                "encoder": random.standard_normal((group.inputs, WIDTH), np.float32) / _damping(group.inputs),
                "query": random.standard_normal((WIDTH, len(spec.groups)), np.float32),
                "mixer": random.standard_normal((len(spec.groups), WIDTH), np.float32),
                "head": random.standard_normal((WIDTH, score_count(group, choice)), np.float32),
                "zero": np.zeros(1, np.float32),
            }
            for group, choice in zip(spec.groups, choices, strict=True)
        ]

    def stages(self):
        return [[_model(text, weights) for text in STAGES] for weights in self.weights]

    def trial(self, groups, ticks=12, seed=0):
        """Random observations and one-way links, among agents of these groups."""
        return TrialFlight(groups, list(self._play(groups, ticks, np.random.default_rng(seed))))

    def policy(self):
        trial = self.trial(self.spec.membership())
        return Policy(pack_verified(self.spec, self.stages(), [trial], choice=self.choices).file)

    def _play(self, groups, ticks, random):
        weights = [self.weights[group] for group in groups]
        one_hot = np.eye(len(self.spec.groups))[groups]
        hidden = np.zeros((len(groups), WIDTH))
        cell = np.zeros((len(groups), WIDTH))
        for _ in range(ticks):
            observations = [random.standard_normal(len(own["encoder"]), np.float32) for own in weights]
            neighbours = random.random((len(groups), len(groups))) < 0.3
            hears = neighbours | np.eye(len(groups), dtype=bool)
            averaging = hears / hears.sum(1, keepdims=True)
            encoded = np.tanh(_each_times(observations, weights, "encoder"))
            hidden = np.tanh(encoded + hidden)
            mean = averaging @ hidden
            mixed = averaging @ (mean > 0) + _each_times(averaging @ one_hot, weights, "mixer")
            cell = np.tanh([mixed[row].max(0) for row in hears] - cell)
            yield TrialTick(observations, neighbours, _each_times(encoded + mean + cell, weights, "head"))


def _damping(inputs):
    """A wide observation would saturate the tanh. A mean of ±1 can be 0, and a vote would then hang on rounding."""
    return max(1, inputs / 16) ** 0.5


def _each_times(rows, weights, name):
    return [row @ own[name] for row, own in zip(rows, weights, strict=True)]


def _model(text, weights):
    sizes = {"inputs": len(weights["encoder"]), "groups": len(weights["mixer"]), "scores": weights["head"].shape[1]}
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> stage ' + text.format(**sizes))
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(weights[name], name) for name in weights if name in used)
    return model.SerializeToString()


def handmade(spec, choice="sample"):
    return HandmadeNetwork(spec, [choice] * len(spec.groups)).policy()
