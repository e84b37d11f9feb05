"""Cuts the network at the radio. A stage is what one group's agents compute between two exchanges."""

import copy
import io
import warnings
from typing import Any, cast

import onnx
import torch
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from torch import Tensor, nn

from ..onboard.policy.backends.contract import result, tensor
from ..onboard.policy.policy_file import Manifest
from ..train.network.hgrn import Hgrn, Member, beside
from ..train.network.layers import Offer, attend
from ..train.network.neighbourhood import Slots

OPSET = 17
"""With IR version 8, this loads on every JetPack 6 and 7."""
IR_VERSION = 8


class Stage(nn.Module):
    """Named tensors in and out; `covey.onboard.backends.contract.tensor` gives their shapes.

    A stage works out the next exchange's query before it sends, so that this does not wait for the radio.
    """

    def __init__(self, network: Hgrn, manifest: Manifest, group: int, number: int) -> None:
        super().__init__()
        self.network, self.group, self.number = network, group, number
        shape, last = network.shape, number == network.shape.exchanges
        if number == 0:
            self.inputs, self.outputs = ["entries", "values"], ["position"] * bool(shape.note)
        else:
            self.inputs = [f"{kind}.{number - 1}" for kind in ("heard", "mask", "query")]
            self.inputs += [f"embedding.{earlier}" for earlier in range(number)] + ["position"] * bool(shape.note)
            self.outputs = [f"attention.{number - 1}"]
        self.inputs += ["state"] * shape.gru
        self.outputs += [result(manifest, number)]
        self.outputs += ["next_state"] * shape.gru if last else [f"embedding.{number}", f"query.{number}"]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        known = dict(zip(self.inputs, tensors, strict=True))
        member, number, shape = self.network.member(self.group), self.number, self.network.shape
        own = known[f"embedding.{number}"] = self._hear(member, known) if number else self._observe(member, known)
        state = known.get("state", own[:, :0])
        if number < shape.exchanges:
            layer = member.exchange(number)
            known[f"query.{number}"] = layer.hgat.ask(own)
            body = layer.hgat.offer(own) if shape.sends_offer else own
            extras = [layer.note(own, state), known["position"].flatten(1)] if shape.note else []
            known[f"message.{number}"] = beside(body, *extras)
        else:
            output = member.conclude([known[f"embedding.{layer}"] for layer in range(number + 1)], state)
            known["scores"], known["next_state"] = output.scores, output.state
        return tuple(known[name] for name in self.outputs)

    def _observe(self, member: Member, known: dict[str, Tensor]) -> Tensor:
        """The first linear map reads only the rows of the observation's given entries."""
        first = cast(nn.Linear, member.encoder[0])
        mapped = bool(member.shape.features)
        weights, bias = (member.first_map, member.first_bias) if mapped else (first.weight.T, first.bias)
        sensed = torch.addmm(bias, known["values"], weights.index_select(0, known["entries"]))
        if mapped:
            sensed, known["position"] = sensed.split([member.inputs, 2], -1)
        return cast(Tensor, (member.encoder if mapped else member.encoder[1:])(sensed))

    def _hear(self, member: Member, known: dict[str, Tensor]) -> Tensor:
        network, index, shape = self.network, self.number - 1, self.network.shape
        sent, mask, own = known[f"heard.{index}"], known[f"mask.{index}"], known[f"embedding.{index}"]
        sizes = ([shape.inner] * 2 if shape.sends_offer else [shape.width]) + [shape.note, 2] * bool(shape.note)
        parts = _split(sent, sizes)
        note, position = parts[-2:] if shape.note else (sent, sent)
        heard = []
        for group, its in enumerate(_split(mask, [1] * len(network.members))):
            if not shape.sends_offer:
                offered = network.member(group).exchange(index).hgat.offer(parts[0])
            key, value = parts[:2] if shape.sends_offer else _split(offered, [shape.inner] * 2)
            heard.append((Slots(its, maybe_empty=group != self.group), Offer(key, value, note, position)))
        if shape.pools < len(heard):
            heard = [_pooled(heard)]
        weights, gathered = attend(known[f"query.{index}"], heard, shape)
        known[f"attention.{index}"] = beside(*weights * (len(network.members) // shape.pools))
        filed = own if network.bins is None else network.bins(known["position"], heard)
        return member.exchange(index).absorb(own, gathered, filed)


def _pooled(heard: list[tuple[Slots, Offer]]) -> tuple[Slots, Offer]:
    """All groups' senders as one. Each slot keeps the key and the value that its own group's weights gave it."""
    slots, pooled = heard[0]
    for its, offer in heard[1:]:
        theirs = its.mask > slots.mask
        pooled = pooled._replace(key=offer.key.where(theirs, pooled.key), value=offer.value.where(theirs, pooled.value))
        slots = Slots(its.mask.maximum(slots.mask), maybe_empty=False)
    return slots, pooled


def _split(whole: Tensor, sizes: list[int]) -> list[Tensor]:
    return list(whole.split(sizes, -1)) if len(sizes) > 1 else [whole]


def export_stage(network: Hgrn, manifest: Manifest, group: int, number: int) -> bytes:
    stage = Stage(network, manifest, group, number).eval()
    layouts = {
        name: tensor(manifest, group, name, agents=-2, count=-3, read=name in stage.inputs)[0]
        for name in stage.inputs + stage.outputs
    }
    free = {-2: "agents", -3: "slots" if number else "given"}
    examples = [
        torch.zeros([abs(n) for n in layouts[name]], dtype=torch.int64 if name == "entries" else torch.float32)
        for name in stage.inputs
    ]
    content = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer's, about branches on shapes that are fixed by the network
        torch.onnx.export(
            stage,
            tuple(examples),
            content,  # type: ignore[arg-type]
            input_names=stage.inputs,
            output_names=stage.outputs,
            dynamic_axes={name: {at: free[n] for at, n in enumerate(dims) if n < 0} for name, dims in layouts.items()},
            opset_version=OPSET,
            dynamo=False,  # torch.export starts at opset 18, and takes seconds for each stage
        )
    model = _fold_constants(content.getvalue())
    model.ir_version = IR_VERSION
    return bytes(model.SerializeToString())


def _fold_constants(content: bytes) -> onnx.ModelProto:
    """Work out what depends on the weights alone, so that every product in the graph has its matrix at hand."""
    model = onnx.load_from_string(content)
    graph = model.graph
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    kept = []
    for node in graph.node:
        if all(name in known for name in node.input):
            evaluator: Any = ReferenceEvaluator(node, opsets={"": OPSET})
            known.update(zip(node.output, evaluator.run(None, {name: known[name] for name in node.input}), strict=True))
        else:
            kept.append(copy.copy(node))
    used = {name for node in kept for name in node.input}
    del graph.node[:], graph.initializer[:]
    graph.node.extend(kept)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in known.items() if name in used)
    return model
