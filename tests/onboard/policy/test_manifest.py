"""A manifest that lies, under correct checksums, gets a CoveyError: never a crash, and never a wrong number."""

import contextlib
import hashlib
import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from handmade_policy import handmade
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from shell import ROOT
from toy_worlds import Mixed

from covey.export.verify import describe
from covey.onboard import CoveyError
from covey.onboard.policy import policy_file
from covey.onboard.policy.loading import Policy, checked
from covey.onboard.policy.onnx_ports import read_ports


@pytest.fixture(scope="module")
def file():
    return handmade(Mixed().spec).file


def manifest_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return json.loads(archive.read("manifest.json"))


def load_with_lie(content, path, value):
    """Open the file with the manifest's value at this path replaced, and its checksum made to match."""
    manifest = manifest_of(content)
    parent = manifest
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    text = json.dumps(manifest).encode()
    changed = {"manifest.json": text, "manifest.sha256": hashlib.sha256(text).hexdigest()}
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        for member in old.namelist():
            new.writestr(member, changed.get(member) or old.read(member))
    return checked(Policy(policy_file.unpack(out.getvalue(), "lying.covey")))


def paths_in(value, path):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths_in(value[key], (*path, key))


def first_scores(policy):
    pilots = [policy.pilot(group=group) for group in range(len(policy.manifest.networks))]
    return [pilot.run_tick(np.ones(pilot.inputs), [[], [], []]).scores.tolist() for pilot in pilots]


def stage(number, *path):
    return "networks", 0, "stages", number, *path


def test_the_manifest_lists_what_each_stage_reads_keeps_and_sends(file):
    first, second, *_ = manifest_of(file.content)["networks"][0]["stages"]
    assert [tensor["name"] for tensor in first["reads"]] == ["observation", "state.hidden"]
    assert [tensor["name"] for tensor in first["keeps"]] == ["next_state.hidden", "encoded"]
    assert second["sends"] == {"name": "message.1", "shape": [1, 4], "type": "uint8"}
    assert (file.manifest.format, file.manifest.message_bytes, file.manifest.state_bytes(0)) == (2, [16, 4, 16], 32)


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (stage(0, "reads", 0, "shape"), [3, 1], r"lists observation \(float32 \[3, 1\]\), but the model has"),
        (stage(0, "reads", 0, "shape"), [1, 4], "must be observation, with 3 numbers"),
        (stage(0, "reads", 1, "name"), "state.other", "neither the runtime nor an earlier stage gives it"),
        (stage(0, "keeps", 1, "shape"), [1, 1 << 40], "holds more than 16,777,216 numbers"),
        (stage(0, "keeps", 1, "shape"), [-1, -4], "must have the axes"),
        (stage(0, "keeps", 1, "shape"), ["slots", 4], "must have the axes"),
        (stage(0, "keeps", 1, "type"), "object", "must be float32 or"),
        (stage(0, "keeps", 1, "name"), "state.cell", "that name is taken"),
        (stage(0, "keeps", 1, "name"), "observation", "two tensors have the name observation"),
        (stage(1, "reads"), [], "the input heard.0 is missing"),
        (stage(1, "reads", 0, "shape"), [4, "slots"], "must have the axes"),
        (stage(1, "attention"), None, "lists the outputs .* but the model has"),
        (stage(1, "sends", "type"), "float32", "but the model has message.1"),
        (stage(3, "sends", "name"), "message.3", "must be scores"),
        (stage(3, "rounds"), True, "unknown field `rounds`"),
        (("networks", 0, "choice"), "direct", "does not suit the discrete actions"),
        (("networks",), [], "length >= 1"),
        (("world", "groups", 0, "actions"), 2, "must be scores, with 2 numbers"),
        (("world", "groups", 0, "action_counts"), [2, 2], "3 actions, but its parts"),
        (("world", "groups", 0, "observation"), [], "observes 0 numbers"),
        (("format",), 1, "missing required field"),
        (("format",), 0, "format"),
    ],
)
def test_each_lie_is_named(file, path, value, words):
    with pytest.raises(CoveyError, match=rf"lying\.covey .*{words}"):
        load_with_lie(file.content, path, value)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("state",), 0),
        (("state",), 9),
        (("width",), 1 << 20),
        (("heads",), 2),
        (("messages",), [18]),
        (("messages",), [18, 17]),
        (("messages",), [18, 18, 18]),
        (("precision",), "int8"),
        (("choice",), "continuous"),
        (("world", "groups", 0, "actions"), 16),
        (("world", "groups", 0, "observation"), [["all", 112]]),
    ],
    ids=str,
)
def test_a_version_1_manifest_that_lies_is_refused(path, value):
    content = (ROOT / "tests/samples/1/flight/policy.covey").read_bytes()
    assert manifest_of(content)["format"] == 1
    with pytest.raises(CoveyError):
        load_with_lie(content, path, value)


NAMES = (
    "observation",
    "entries",
    "values",
    "state",
    "state.cell",
    "next_state",
    "heard.0",
    "mask.1",
    "message.0",
    "mean",
)
WORDS = st.sampled_from([*NAMES, "scores", "attention.0", "agents", "slots", "given", "uint8", "int64", "", "greedy"])
SCALARS = st.none() | st.integers(-1, 5) | st.just(1 << 62) | WORDS


@given(data=st.data(), value=SCALARS | st.lists(SCALARS, max_size=3))
def test_any_lie_about_the_networks_is_refused_or_changes_no_score(file, data, value):
    path = data.draw(st.sampled_from(list(paths_in(manifest_of(file.content)["networks"], ("networks",)))))
    try:
        policy = load_with_lie(file.content, path, value)
    except CoveyError:
        return
    assert first_scores(policy) == first_scores(Policy(file))


def test_a_model_whose_output_grows_with_the_slots_is_refused_as_it_runs(file):
    model = onnx.load_from_string(file.stages[0][2])
    next(node for node in model.graph.node if node.output == ["message.2"]).input[0] = "votes"  # a row for each slot
    stages = [[*file.stages[0][:2], model.SerializeToString(), file.stages[0][3]], *file.stages[1:]]
    policy = Policy(policy_file.pack(file.manifest, stages, file.vectors))
    pilot = policy.pilot(0)
    neighbour = policy.pilot(1)
    pilot.observe(np.ones(3))
    pilot.relay([neighbour.observe(np.ones(3))])
    with pytest.raises(CoveyError, match="cannot run this policy"):
        pilot.relay([neighbour.relay([])])


def test_batched_stages_must_read_a_mask(shipped):
    stages = list(shipped.file.stages[0])
    model = onnx.load_from_string(stages[1])
    del model.graph.input[1]
    stages[1] = model.SerializeToString()
    with pytest.raises(CoveyError, match=r"In stage 1 .* the input mask\.0 is missing"):
        describe(shipped.manifest.world, [stages], choice="sample")


@pytest.mark.parametrize(
    "change",
    [{"scores": bytes(4)}, {"observation": bytes(5)}, {"heard": [[]]}, {"heard": [[(3, bytes(16))], [], []]}],
    ids=["scores", "observation", "exchanges", "group"],
)
def test_test_vectors_of_the_wrong_size_fail_the_self_test(file, change):
    vectors = [[replace(file.vectors[0][0], **change)], *file.vectors[1:]]
    with pytest.raises(CoveyError, match="fails its self-test"):
        checked(Policy(policy_file.pack(file.manifest, file.stages, vectors)))


def test_ports_are_read_as_the_onnx_package_reads_them(file, shipped):
    for model in [*file.stages[0], *shipped.file.stages[0]]:
        graph = onnx.load_from_string(model).graph
        ports = read_ports(model)
        for tensor, port in zip(ports.inputs + ports.outputs, [*graph.input, *graph.output], strict=True):
            declared = port.type.tensor_type
            assert tensor.name == port.name
            assert tensor.shape == tuple(axis.dim_value or axis.dim_param for axis in declared.shape.dim)
            assert tensor.dtype == onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)


@given(changes=st.lists(st.tuples(st.integers(-200, 200), st.integers(0, 255)), min_size=1, max_size=3))
@pytest.mark.slow
def test_a_damaged_model_is_refused_or_still_passes_its_vectors(file, changes):
    model = bytearray(file.stages[0][1])
    for place, value in changes:
        model[place] = value
    stages = [[file.stages[0][0], bytes(model), *file.stages[0][2:]], *file.stages[1:]]
    with contextlib.suppress(CoveyError):
        policy = checked(Policy(policy_file.pack(file.manifest, stages, file.vectors)), group=0)
        np.testing.assert_allclose(first_scores(policy)[0], first_scores(Policy(file))[0], atol=1e-3)
