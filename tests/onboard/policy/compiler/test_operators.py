"""Each operator against ONNX Runtime, on seeded random shapes, attributes and numbers."""

import itertools
import re
import zlib
from collections import Counter

import numpy as np
import pytest
from compiled_model import CompiledModel, model_of, model_with, reference
from onnx.helper import make_node
from operator_cases import CASES, Data, Draw, N

from covey.onboard.policy.compiler.cpu import Cpu, this_cpu
from covey.onboard.policy.compiler.machine_code import optimised, target_machine
from covey.onboard.policy.compiler.not_covered import NotCovered
from covey.onboard.policy.compiler.operators import OPERATORS

PRODUCTS = ("MatMul", "com.microsoft.MatMulIntegerToFloat", "com.microsoft.MatMulNBits")
MORE_EXAMPLES = {"MatMul": 30, "Slice": 12, "Gather": 12, "ReduceSum": 12, "Cast": 12} | dict.fromkeys(PRODUCTS[1:], 10)
SLOT_COUNTS = (1, 2, 5, 9, 16, 45)
X86 = "x86_64-unknown-linux-gnu"
ARM = "aarch64-unknown-linux-gnu"


def examples(operator):
    for number in range(MORE_EXAMPLES.get(operator, 5)):
        yield model_of(operator, *CASES[operator](Draw([zlib.crc32(operator.encode()), number])))


def assert_agree(model, data, tolerance=1e-5):
    compiled = CompiledModel(model, data)
    session = reference(model)
    for slots in SLOT_COUNTS:
        feed = {name: each.at(slots) for name, each in data.items()}
        outputs, faults = compiled.run(feed, slots)
        assert not faults
        for found, expected in zip(outputs, session.run(None, feed), strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                usual = np.abs(expected[np.abs(expected) < 1e3]).max(initial=1)
                np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * usual / 5)
            else:
                np.testing.assert_array_equal(found, expected)


def test_every_operator_has_cases():
    assert CASES.keys() == OPERATORS.keys()


@pytest.mark.parametrize("operator", sorted(OPERATORS))
def test_an_operator_gives_what_onnx_runtime_does(operator):
    # ONNX Runtime rounds MatMulNBits' inputs to 8 bits on some CPUs only.
    tolerance = 0.05 if operator.endswith("NBits") else 1e-5
    for model, data in examples(operator):
        assert_agree(model, data, tolerance)


HOSTILE_NUMBERS = (-(2**62), -(2**31), -70, -1, 0, 1, 2, 71, 2**31, 2**62)


def with_a_hostile_number(value, draw):
    """An index, a size, an axis or a stride, with one of its numbers replaced. Anything else stays as it is."""
    if isinstance(value, Data):
        dtype = value.at(1).dtype
        if dtype != np.int64:
            return value
        return Data(value.shape, lambda sizes: draw.random.choice(HOSTILE_NUMBERS, sizes))
    numbers = np.array(value)
    if numbers.dtype != np.int64 or not numbers.size:
        return value
    numbers.flat[draw.random.integers(numbers.size)] = draw.one(*HOSTILE_NUMBERS)
    return numbers if isinstance(value, np.ndarray | np.generic) else numbers.tolist()


@pytest.mark.slow
def test_no_index_size_or_stride_that_a_model_claims_leads_outside_its_buffers():
    """A stray access would end the process, or change the bytes between two buffers."""
    outcomes = Counter()
    for operator, number in itertools.product(sorted(OPERATORS), range(12)):
        draw = Draw([zlib.crc32(operator.encode()), number, 1])
        inputs, attributes = CASES[operator](draw)
        given = dict(enumerate(inputs)) | attributes
        changed = {key: with_a_hostile_number(value, draw) for key, value in given.items()}
        keys = [key for key in given if changed[key] is not given[key]]
        if not keys:
            continue
        key = draw.one(*keys)
        given[key] = changed[key]
        inputs = [given.pop(place) for place in range(len(inputs))]
        try:
            model, data = model_of(operator, inputs, given)
            compiled = CompiledModel(model, data)
        except NotCovered:
            outcomes["refused"] += 1
            continue
        for slots in 1, 9:
            _, faults = compiled.run({name: each.at(slots) for name, each in data.items()}, slots)
            outcomes["fault" if faults else "ran"] += 1
    assert min(outcomes[kind] for kind in ("refused", "fault", "ran")) >= 10


def test_shapes_are_worked_out_from_the_number_of_slots():
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "zero"], ["slots"]),
        make_node("Range", ["zero", "slots", "one"], ["places"]),
        make_node("Cast", ["slots"], ["count"], to=1),
        make_node("Mul", ["shape", "doubling"], ["wider"]),
        make_node("Concat", ["x", "x"], ["twice"], axis=0),
        make_node("Reshape", ["twice", "wider"], ["folded"]),
        make_node("Div", ["folded", "count"], ["shares"]),
        make_node("Greater", ["slots", "one"], ["has_neighbours"]),
        make_node("Expand", ["has_neighbours", "shape"], ["flags"]),
    ]
    data = {"x": Draw(0).floats((N, 5))}
    constants = {"zero": np.int64(0), "one": np.int64(1), "doubling": np.array([1, 2])}
    assert_agree(model_with(nodes, data, constants, ["places", "shares", "flags"]), data)


@pytest.mark.parametrize("seed", range(20))
def test_chains_of_views_and_fused_arithmetic_give_what_onnx_runtime_does(seed):
    draw = Draw(seed)
    constants = {"start": [1], "end": [2**62], "back": [-1], "before": [-(2**62)], "last": [-1], "front": [0]}
    constants |= {"regrouped": [2, -1, 3], "two": np.float32(2)}
    steps = [
        lambda x: ("Transpose", [x], {"perm": draw.random.permutation(3).tolist()}),
        lambda x: ("Slice", [x, "back", "before", draw.one("front", "last"), "back"], {}),
        lambda x: ("Reshape", [x, "regrouped"], {}),
        lambda x: ("Concat", [x, x], {"axis": draw.one(0, 1, 2)}),
        lambda x: ("Softmax", [x], {"axis": draw.one(0, 1, 2)}),
        lambda x: ("Mul", [x, draw.one(x, "two")], {}),
        lambda x: ("Tanh", [x], {}),
    ]
    nodes = []
    for number in range(8):
        operator, inputs, attributes = draw.one(*steps)(f"x{number}")
        nodes.append(make_node(operator, inputs, [f"x{number + 1}"], **attributes))
    data = {"x0": draw.floats((N, 4, 18), -1, 1)}
    assert_agree(model_with(nodes, data, constants, ["x8"]), data, 1e-4)


@pytest.mark.parametrize(("operator", "exact"), [("Exp", np.exp), ("Tanh", np.tanh)])
def test_exp_and_tanh_are_good_to_a_few_bits_over_their_whole_range(operator, exact):
    x = np.concatenate([np.linspace(-86, 88, 50_000), np.geomspace(1e-20, 2, 10_000)]).astype(np.float32)
    model, data = model_of(operator, [Draw(0).floats((N,))], {})
    [found], _ = CompiledModel(model, data).run({"in0": x}, len(x))
    np.testing.assert_allclose(found, exact(x.astype(np.float64)), rtol=4e-7)


@pytest.mark.parametrize("features", ["", "+avx", "+avx512bw"], ids=["4 lanes", "8 lanes", "16 lanes"])
@pytest.mark.parametrize("operator", PRODUCTS)
@pytest.mark.slow
def test_products_give_the_same_bits_in_panels_for_any_cpu(operator, features):
    """The code is laid out for another CPU's registers, and LLVM fits it to this one's."""
    for model, data in list(examples(operator))[:5]:
        feed = {name: each.at(9) for name, each in data.items()}
        [own], _ = CompiledModel(model, data).run(feed, 9)
        [other], _ = CompiledModel(model, data, Cpu(this_cpu().triple, "generic", features)).run(feed, 9)
        np.testing.assert_array_equal(other, own)


AVX512 = "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512vl"
INSTRUCTIONS = {
    "Jetson Orin": (Cpu(ARM, "cortex-a78ae", "+neon,+dotprod"), "fmla", "udot", "sdot"),
    "Raspberry Pi 4": (Cpu(ARM, "cortex-a72", "+neon"), "fmla", "smlal", "smlal"),
    "AVX2": (Cpu(X86, "haswell", "+avx,+avx2,+fma"), "vfmadd231ps.*ymm", "vpmaddwd.*ymm", "vpmaddwd.*ymm"),
    "AVX-VNNI": (Cpu(X86, "alderlake", "+avx,+avx2,+fma,+avxvnni"), "vfmadd231ps.*ymm", "vpdpbusd", "vpdpbusd"),
    "AVX-512": (Cpu(X86, "skylake-avx512", AVX512), "vfmadd231ps.*zmm", "vpmaddwd.*zmm", "vpmaddwd.*zmm"),
    "AVX-512 VNNI": (Cpu(X86, "znver4", f"{AVX512},+avx512vnni"), "vfmadd231ps.*zmm", "vpdpbusd.*zmm", "vpdpbusd.*zmm"),
}


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_a_products_loop_uses_the_cpus_own_instruction_and_keeps_its_sums_in_registers(name):
    cpu, *instructions = INSTRUCTIONS[name]
    draw = Draw(0)
    weights = draw.integers((256, 256), dtype=np.int8).at(1)
    for dtype, instruction in zip((np.float32, np.uint8, np.int8), instructions, strict=True):
        for rows in 1, 6:
            x = draw.integers((rows, 256), dtype=dtype)
            case = (
                (PRODUCTS[0], [x, weights.astype(dtype)])
                if dtype == np.float32
                else (PRODUCTS[1], [x, weights, np.float32(1), np.float32(1)])
            )
            machine = target_machine(cpu)
            assembly = machine.emit_assembly(optimised(CompiledModel(*model_of(*case, {}), cpu).module.text(), machine))
            loops = [block for block in re.split(r"\n\.LBB\w+:", assembly) if re.search(instruction, block)]
            assert loops, (dtype, rows)
            for loop in loops:
                body = re.split(r"\t(?:j[a-z]+|b\.\w+|cbn?z)\t", loop)[0]
                assert not re.search(r"[yz]mm\d+, -?\d*\(%rsp|\tst[rp]\tq.*\[sp", body), (dtype, rows, body)
