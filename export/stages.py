"""Cuts HGRN at the radio. A stage is what one group's agents compute between two exchanges."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ..onboard.policy.choice import Choice, Chooser, agent_key, score_count
from ..onboard.radio.model import Radio, Reception
from ..train.network.hgrn import Hgrn
from ..train.network.layers import Messages, attend, concat
from ..train.network.neighbourhood import PaddedNeighbours
from ..train.network.routing import TickRouter
from ..worlds.actions import actions_of_one_copy
from ..worlds.contract import World
from .to_onnx import TorchStage, stages_to_onnx
from .verify import MOST_TRIAL_TICKS, Stages, TrialFlight, TrialTick

EXAMPLE_SIZES = {"agents": 2, "slots": 3, "given": 3}
"""For the free axes. torch would take a size of 1 for a fixed one."""

Axes = tuple[int | str, ...]


def export_stages(network: Hgrn) -> Stages:
    numbers = range(network.shape.exchanges + 1)
    groups = range(len(network.groups))
    models = iter(stages_to_onnx([_torch_stage(network, group, number) for group in groups for number in numbers]))
    return [[next(models) for _ in numbers] for _ in groups]


def _torch_stage(network: Hgrn, group: int, number: int) -> TorchStage:
    stage = HgrnStage(network, group, number).eval()
    examples = {}
    free_axes = {}
    for name, axes in stage.inputs.items():
        sizes = [EXAMPLE_SIZES[axis] if isinstance(axis, str) else axis for axis in axes]
        examples[name] = torch.zeros(sizes, dtype=torch.int64 if name == "entries" else torch.float32)
        free_axes[name] = {place: axis for place, axis in enumerate(axes) if isinstance(axis, str)}
    for name in stage.outputs:
        free_axes[name] = {0: "agents", 1: "slots"} if name.startswith("attention") else {0: "agents"}
    return TorchStage(stage, examples, stage.outputs, free_axes)


def network_trial(network: Hgrn, world: World, choices: Sequence[Choice], temperature: float) -> TrialFlight:
    """An episode that the whole network plays in this world, or the start of a long one.

    `choices` has one entry for each group.
    """
    return TrialFlight(world.spec.membership().tolist(), _play(network, world, choices, temperature))


@torch.no_grad()
def _play(network: Hgrn, world: World, choices: Sequence[Choice], temperature: float) -> Iterator[TrialTick]:
    spec = world.spec
    membership = torch.from_numpy(spec.membership())
    choosers = [Chooser(spec.groups[group], choices[group], temperature) for group in spec.membership()]
    router = TickRouter(membership, network.shape.attention_groups)
    reception = Reception(Radio(), network.shape.exchanges, np.zeros(1, np.int64))
    state = torch.zeros(1, spec.agents, network.shape.state_size)
    world.reset(0, [0])
    for tick in range(min(spec.steps, MOST_TRIAL_TICKS)):
        padded = world.observe()[0]
        neighbours = world.neighbours()
        router.advance([reception.advance(neighbours)])
        output = network(network.preprocess(torch.from_numpy(padded), membership)[None], state, membership, router)
        state = output.state

        status = world.agent_status()
        observations = []
        scores = []
        actions = []
        for agent, chooser in enumerate(choosers):
            group = chooser.group
            observations.append(padded[agent, : group.inputs])
            scores.append(output.scores[0, agent, : score_count(group, chooser.choice)].numpy())
            allowed = status.allowed[0, agent, : group.actions] if status else None
            actions.append(chooser.choose(scores[-1], agent_key(0, agent), tick, allowed)[0])
        yield TrialTick(observations, neighbours[0], scores)
        world.step(actions_of_one_copy(spec, actions))


class HgrnStage(nn.Module):
    """One stage, for a batch of agents with padded neighbours. docs/formats.md explains the tensors' names.

    A stage works out the next exchange's query before it sends, so that this work does not wait for the radio.
    """

    def __init__(self, network: Hgrn, group: int, number: int) -> None:
        super().__init__()
        self.network = network
        self.group = group
        self.number = number
        self.inputs = self._list_inputs()
        self.outputs = self._list_outputs()

    def _list_inputs(self) -> dict[str, Axes]:
        shape = self.network.shape
        is_last = self.number == shape.exchanges
        inputs: dict[str, Axes] = {}
        if self.number > 0:
            exchange = self.number - 1
            inputs[f"heard.{exchange}"] = ("agents", "slots", shape.message_size)
            inputs[f"mask.{exchange}"] = ("agents", "slots", len(self.network.groups))
            inputs[f"query.{exchange}"] = ("agents", 1, shape.attention_width)
            first_read = 0 if is_last and shape.skip else exchange
            for earlier in range(first_read, self.number):
                inputs[f"embedding.{earlier}"] = ("agents", shape.width)
            if shape.spatial_width:
                inputs["position"] = ("agents", 1, 2)
        elif shape.normalised:
            inputs["observation"] = ("agents", shape.inputs[self.group])
        else:
            inputs["entries"] = ("given",)
            inputs["values"] = ("agents", "given")
        if shape.gru and (is_last or shape.spatial_width):
            inputs["state"] = ("agents", shape.state_size)
        return inputs

    def _list_outputs(self) -> list[str]:
        shape = self.network.shape
        outputs = []
        if self.number > 0:
            outputs.append(f"attention.{self.number - 1}")
        elif shape.spatial_width and shape.exchanges:
            outputs.append("position")
        if self.number < shape.exchanges:
            return [*outputs, f"message.{self.number}", f"embedding.{self.number}", f"query.{self.number}"]
        outputs.append("scores")
        if shape.gru:
            outputs.append("next_state")
        return outputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        tensors = dict(zip(self.inputs, inputs, strict=True))
        embedding = self._receive(tensors) if self.number > 0 else self._encode(tensors)
        tensors[f"embedding.{self.number}"] = embedding
        state = tensors.get("state", embedding[:, :0])
        if self.number < self.network.shape.exchanges:
            self._send(tensors, embedding, state)
        else:
            # Without the skip connection, only the last embedding is read.
            embeddings = [tensors.get(f"embedding.{layer}", embedding) for layer in range(self.number + 1)]
            output = self.network.group(self.group).readout(embeddings, state)
            tensors["scores"] = output.scores
            tensors["next_state"] = output.state
        return tuple(tensors[name] for name in self.outputs)

    def _encode(self, tensors: dict[str, Tensor]) -> Tensor:
        """The first embedding. Unless the observation is normalised, only its given entries' weights are read."""
        own = self.network.group(self.group)
        if own.shape.normalised:
            return cast(Tensor, own.encoder(own.preprocess(tensors["observation"])))
        if own.shape.features:
            mapped = _sparse_linear(tensors, own.feature_weights, own.feature_bias)
            features, tensors["position"] = mapped.split([own.encoder_inputs, 2], -1)
            return cast(Tensor, own.encoder(features))
        first_layer, *later_layers = own.encoder
        embedding = _sparse_linear(tensors, cast(Tensor, first_layer.weight).T, cast(Tensor, first_layer.bias))
        for layer in later_layers:
            embedding = layer(embedding)
        return embedding

    def _send(self, tensors: dict[str, Tensor], embedding: Tensor, state: Tensor) -> None:
        shape = self.network.shape
        layer = self.network.group(self.group).exchange(self.number)
        tensors[f"query.{self.number}"] = layer.hgat.queries(embedding)
        parts = [layer.hgat.keys_and_values(embedding) if shape.sends_keys_and_values else embedding]
        if shape.spatial_width:
            parts += [layer.spatial_message(embedding, state), tensors["position"].flatten(1)]
        tensors[f"message.{self.number}"] = concat(*parts)

    def _receive(self, tensors: dict[str, Tensor]) -> Tensor:
        """The embedding after the exchange that comes before this stage."""
        network = self.network
        exchange = self.number - 1
        embedding = tensors[f"embedding.{exchange}"]
        received = self._by_sender_group(tensors[f"heard.{exchange}"], tensors[f"mask.{exchange}"])
        if network.shape.attention_groups < len(received):
            received = _merge_groups(received)
        attentions, attended = attend(tensors[f"query.{exchange}"], received, network.shape)
        repeats = len(network.groups) // network.shape.attention_groups
        tensors[f"attention.{exchange}"] = concat(*attentions * repeats)
        binned = embedding if network.bins is None else network.bins(tensors["position"], received)
        return network.group(self.group).exchange(exchange).update(embedding, attended, binned)

    def _by_sender_group(self, heard: Tensor, mask: Tensor) -> list[tuple[PaddedNeighbours, Messages]]:
        shape = self.network.shape
        key_and_value = [shape.attention_width] * 2
        sizes = key_and_value if shape.sends_keys_and_values else [shape.width]
        if shape.spatial_width:
            *parts, spatial, position = _split(heard, [*sizes, shape.spatial_width, 2])
        else:
            parts = _split(heard, sizes)
            spatial = position = heard  # neither is read
        received = []
        for group, group_mask in enumerate(_split(mask, [1] * len(self.network.groups))):
            if shape.sends_keys_and_values:
                key, value = parts
            else:
                senders_layer = self.network.group(group).exchange(self.number - 1)
                key, value = _split(senders_layer.hgat.keys_and_values(parts[0]), key_and_value)
            links = PaddedNeighbours(group_mask, maybe_empty=group != self.group)
            received.append((links, Messages(key, value, spatial, position)))
        return received


def _sparse_linear(tensors: dict[str, Tensor], weights: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, tensors["values"], weights.index_select(0, tensors["entries"]))


def _merge_groups(received: list[tuple[PaddedNeighbours, Messages]]) -> list[tuple[PaddedNeighbours, Messages]]:
    """All groups' senders as one. Each slot keeps the key and the value that its own group's weights gave it."""
    links, merged = received[0]
    for group_links, messages in received[1:]:
        in_group = group_links.mask > links.mask
        merged = merged._replace(
            key=messages.key.where(in_group, merged.key), value=messages.value.where(in_group, merged.value)
        )
        links = PaddedNeighbours(group_links.mask.maximum(links.mask), maybe_empty=False)
    return [(links, merged)]


def _split(whole: Tensor, sizes: list[int]) -> list[Tensor]:
    """Splitting into one part adds no node to the graph."""
    return list(whole.split(sizes, -1)) if len(sizes) > 1 else [whole]
