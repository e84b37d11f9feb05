"""The baseline: the whole network over a UAV and its neighbours, as a lab would run it without Covey."""

import covey.onboard  # noqa: F401 (it turns ONNX Runtime's telemetry off)

# isort: split
import onnxruntime
import torch
from torch import nn

from covey.export.to_onnx import TorchStage, stages_to_onnx


class WholeNetwork(nn.Module):
    """Dense attention over all the UAVs, with fixed shapes, on the same weights."""

    def __init__(self, network):
        super().__init__()
        self.group = network.group(0)
        self.bins = network.bins
        self.shape = network.shape
        self.state_size = network.shape.state_size

    def graph(self, agents):
        """A mask that hides nobody."""
        return torch.zeros(agents, agents)

    def forward(self, observations, mask, state):
        shape = self.shape
        agents = len(observations)
        inputs = self.group.preprocess(observations)
        embeddings = [self.group.encoder(inputs[:, : self.group.encoder_inputs])]
        if shape.spatial_width:
            offsets = inputs[None, :, -2:] - inputs[:, None, -2:]
            exponents = torch.cat([offsets, offsets * offsets], -1) @ self.bins.exponent + self.bins.constant
            bins = (exponents + mask[..., None]).exp().transpose(1, 2)
        for layer in self.group.exchanges:
            embedding = embeddings[-1]
            query, key, value = (
                project(embedding).relu().reshape(agents, shape.heads, -1).transpose(0, 1)
                for project in (layer.hgat.query, layer.hgat.key, layer.hgat.value)
            )
            weights = (query @ key.transpose(1, 2) * shape.head_width**-0.5 + mask).softmax(-1)
            attended = (weights @ value).transpose(0, 1).reshape(agents, -1)
            binned = (bins @ layer.spatial_message(embedding, state)).flatten(1) if shape.spatial_width else embedding
            embeddings.append(layer.update(embedding, [attended], binned))
        output = self.group.readout(embeddings, state)
        return output.scores, output.state


class WholePygNetwork(nn.Module):
    """A user's PyG module as it is, with fixed shapes."""

    def __init__(self, network, state_size):
        super().__init__()
        self.network = network
        self.state_size = state_size

    def graph(self, agents):
        """Only the links to the first UAV, since its scores are all that is wanted and there is one exchange."""
        senders = torch.arange(agents)
        return torch.stack([senders, torch.zeros_like(senders)])

    def forward(self, observations, edge_index, state):
        return self.network(observations, edge_index, state)


def in_torch(whole, observations):
    """A function that runs one tick, and returns the first UAV's scores."""
    graph = whole.eval().graph(len(observations))
    state = torch.zeros(len(observations), whole.state_size)

    @torch.inference_mode()
    def tick():
        nonlocal state
        scores, state = whole(torch.from_numpy(observations), graph, state)
        return scores[0].numpy()

    return tick


def in_onnx_runtime(whole, observations):
    """The same function, with the network exported and optimised as Covey's own stages are."""
    inputs = {
        "observations": torch.from_numpy(observations),
        "graph": whole.graph(len(observations)),
        "state": torch.zeros(len(observations), whole.state_size),
    }
    [model] = stages_to_onnx([TorchStage(whole.eval(), inputs, ["scores", "next_state"], axes={})])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {port.name: inputs[port.name].numpy() for port in session.get_inputs()}

    def tick():
        scores, feed["state"] = session.run(None, feed)
        return scores[0]

    return tick
