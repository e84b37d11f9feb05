"""HGRN: an encoder, HGAT layers, a GRU and a head, with one set of weights for each group."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from .layers import BINS, Gru, Hgat, Messages, SpatialBins, attend, concat
from .normaliser import Normaliser
from .routing import Router
from .shape import Shape

NO_ACTION = -1e9
"""The score of an action that an agent's group does not have."""


class Output(NamedTuple):
    scores: Tensor
    state: Tensor
    belief: Tensor
    """What the network predicts about the true map. Only a loss reads it."""
    summary: Tensor
    """The head's input."""


class Exchange(nn.Module):
    """What one group computes before and after one use of the radio."""

    def __init__(self, shape: Shape, group: int) -> None:
        super().__init__()
        self.hgat = Hgat(shape, group)
        self.write: nn.Linear | None = None
        self.read: nn.Linear | None = None
        if shape.spatial_width:
            self.write = nn.Linear(shape.width + shape.state_size, shape.spatial_width)
            self.read = nn.Linear(shape.width + BINS.size * shape.spatial_width, shape.width)

    def spatial_message(self, embedding: Tensor, state: Tensor) -> Tensor:
        """The part of a message that its receivers sum by where the sender is."""
        return embedding[:, :0] if self.write is None else self.write(concat(embedding, state))

    def update(self, embedding: Tensor, attended: Sequence[Tensor], binned: Tensor) -> Tensor:
        """The next embedding, from the results of `attend` and of `SpatialBins`."""
        combined = self.hgat.combine(attended)
        return combined if self.read is None else combined + self.read(concat(embedding, binned)).relu()


class GroupNetwork(nn.Module):
    """The weights that one group's agents share."""

    feature_weights: Tensor
    """[inputs, features + 2]: a fixed linear map from the observation to the input features, then the position."""
    feature_bias: Tensor

    def __init__(self, shape: Shape, group: int) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        inputs = shape.inputs[group]
        self.encoder_inputs = shape.features or inputs
        if shape.features:
            self.register_buffer("feature_weights", torch.zeros(inputs, shape.features + 2))
            self.register_buffer("feature_bias", torch.zeros(shape.features + 2))
        self.normaliser = Normaliser(inputs) if shape.normalised else None

        second_layer: list[nn.Module] = []
        if shape.deep:
            second_layer = [nn.LayerNorm(width) if shape.norm else nn.Identity(), nn.ReLU(), nn.Linear(width, width)]
        self.encoder = nn.Sequential(nn.Linear(self.encoder_inputs, width), *second_layer, nn.ReLU())
        self.exchanges = nn.ModuleList(Exchange(shape, group) for _ in range(shape.exchanges))

        joined_size = width * (1 + shape.exchanges) if shape.skip else width
        self.gru = Gru(joined_size, width) if shape.gru else None
        memory_size = width if shape.gru else joined_size
        self.belief = nn.Linear(memory_size, shape.belief) if shape.belief else None

        # A deep head reads the present as well as the GRU: the last layer, and by the skip connection the encoder.
        self._layers_for_head: list[int] = []
        if shape.deep and shape.gru:
            self._layers_for_head = sorted({0, shape.exchanges} if shape.skip else {shape.exchanges})
        self.summary_size = memory_size + width * len(self._layers_for_head) + shape.belief
        self.neck = nn.Sequential(nn.Linear(self.summary_size, width), nn.ReLU()) if shape.deep else nn.Identity()
        self.head = nn.Linear(width if shape.deep else self.summary_size, shape.outputs[group])

    def exchange(self, index: int) -> Exchange:
        return cast(Exchange, self.exchanges[index])

    def preprocess(self, observation: Tensor) -> Tensor:
        """The part before the encoder, which no gradient changes: hand-made features, normalisation, or nothing."""
        if self.shape.features:
            return torch.addmm(self.feature_bias, observation, self.feature_weights)
        return observation if self.normaliser is None else self.normaliser(observation)

    def readout(self, embeddings: Sequence[Tensor], state: Tensor) -> Output:
        """The part after the last exchange.

        `embeddings` has the encoder's and each layer's output [steps·agents, width], and `state` is the GRU's
        before the first step [agents, width].
        """
        joined = concat(*embeddings) if self.shape.skip else embeddings[-1]
        memory = joined if self.gru is None else self.gru(joined, state)
        belief = memory[:, :0] if self.belief is None else self.belief(memory)
        summary = concat(memory, *(embeddings[layer] for layer in self._layers_for_head), belief.detach())
        hidden = self.neck(summary)
        with torch.autocast(hidden.device.type, enabled=False):  # actions can differ by less than bf16 resolves
            scores = self.head(hidden if hidden.dtype == torch.float32 else hidden.float())
        return Output(scores, memory[:, :0] if self.gru is None else memory, belief, summary)


class Hgrn(nn.Module):
    """The whole swarm's network. Each row of a tensor is one agent at one step."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.groups = nn.ModuleList(GroupNetwork(shape, group) for group in range(len(shape.inputs)))
        self.bins = SpatialBins(shape) if shape.spatial_width else None

    def group(self, number: int) -> GroupNetwork:
        return cast(GroupNetwork, self.groups[number])

    def preprocess(self, observation: Tensor, group: Tensor) -> Tensor:
        """Padded observations [..., agents, inputs] -> the inputs that `forward` takes."""
        if not (self.shape.features or self.shape.normalised):
            return observation
        if self.shape.normalised and len(self.groups) == 1:
            return self.group(0).preprocess(observation)
        size = self.shape.features + 2 if self.shape.features else observation.shape[-1]
        inputs = observation.new_zeros(*observation.shape[:-1], size)
        for number, length in enumerate(self.shape.inputs):
            rows = (group == number).expand(observation.shape[:-1])
            result = self.group(number).preprocess(observation[rows][:, :length])
            inputs[rows] = nn.functional.pad(result, (0, size - result.shape[1]))
        return inputs

    def forward(self, inputs: Tensor, states: Tensor, group: Tensor, router: Router) -> Output:
        """Run some steps of some agents. The outputs are [steps, agents, ...].

        `inputs` [steps, agents, inputs] have been through `preprocess`, and `group` is [agents]. The GRU starts from
        states[0]. Spatial messages read `states` [steps, agents, width] as they were when the steps were played, so
        that all steps pass through the encoder and the layers at once.
        """
        steps, agents = inputs.shape[:2]
        by_group = _ByGroup(self, group, steps)
        inputs = inputs.flatten(0, 1)
        position = inputs[:, -2:] if self.shape.spatial_width else inputs[:, :0]

        def encode(network: GroupNetwork, rows: Tensor) -> list[Tensor]:
            return [network.encoder(rows[:, : network.encoder_inputs])]

        def read_out(network: GroupNetwork, state: Tensor, *embeddings: Tensor) -> Output:
            output = network.readout(embeddings, state)
            missing = max(self.shape.outputs) - output.scores.shape[1]
            return output._replace(scores=nn.functional.pad(output.scores, (0, missing), value=NO_ACTION))

        embeddings = by_group(encode, inputs)
        for index in range(self.shape.exchanges):
            embeddings.append(self._exchange(index, by_group, embeddings[-1], states.flatten(0, 1), position, router))
        return Output(*(part.unflatten(0, (steps, agents)) for part in by_group(read_out, states[0], *embeddings)))

    def _exchange(
        self, index: int, by_group: "_ByGroup", embedding: Tensor, state: Tensor, position: Tensor, router: Router
    ) -> Tensor:
        def send(network: GroupNetwork, embedding: Tensor, state: Tensor, position: Tensor) -> list[Tensor]:
            layer = network.exchange(index)
            query = layer.hgat.queries(embedding)
            key, value = layer.hgat.keys_and_values(embedding).chunk(2, -1)
            return [query, key, value, layer.spatial_message(embedding, state), position]

        def update(network: GroupNetwork, embedding: Tensor, binned: Tensor, *attended: Tensor) -> list[Tensor]:
            return [network.exchange(index).update(embedding, attended, binned)]

        query, *messages = by_group(send, embedding, state, position)
        received = router.route(index, Messages(*messages))
        _, attended = attend(query, received, self.shape)
        binned = position if self.bins is None else self.bins(position, received)
        return by_group(update, embedding, binned, *attended)[0]


class _ByGroup:
    """Runs a function on each group's rows with that group's weights, and puts the results back in order."""

    def __init__(self, network: Hgrn, group: Tensor, steps: int) -> None:
        self._network = network
        self._rows: dict[int, list[Tensor]] = {}
        """Each group's rows, by the length of the tensor: that of one step, or that of all."""
        groups = len(network.groups)
        if groups > 1:
            for row_groups in (group, group.repeat(steps)):
                self._rows[len(row_groups)] = [(row_groups == number).nonzero()[:, 0] for number in range(groups)]
            self._original_order = torch.cat(self._rows[len(group) * steps]).argsort()

    def __call__(self, function: Callable[..., Sequence[Tensor]], *tensors: Tensor) -> list[Tensor]:
        if not self._rows:
            return list(function(self._network.group(0), *tensors))
        results = [
            function(network, *(tensor.index_select(0, self._rows[len(tensor)][number]) for tensor in tensors))
            for number, network in enumerate(self._network.groups)
        ]
        return [torch.cat(parts).index_select(0, self._original_order) for parts in zip(*results, strict=True)]
