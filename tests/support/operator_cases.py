"""Random uses of each operator that the compiler covers.

`CASES[operator]` takes a `Draw`, and returns the node's inputs and its attributes.
"""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from covey.onboard.policy.compiler.sizes import SLOTS, evaluate

N = SLOTS
END = 2**63 - 1


@dataclass
class Data:
    """An input that is known only as the code runs. Any other is a constant."""

    shape: tuple
    make: object
    """Gives numbers of a shape."""

    def at(self, slots):
        return np.asarray(self.make(tuple(evaluate(size, slots) for size in self.shape)))


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def one(self, *options):
        return options[self.random.integers(len(options))]

    def flag(self):
        return self.one(0, 1)

    def shape(self, rank=None, slots=True):
        """One axis is long enough for whole vectors and a rest, and another may be that of the slots."""
        rank = self.one(1, 2, 3) if rank is None else rank
        sizes = [self.one(1, 2, 3, 5) for _ in range(rank)]
        sizes[self.random.integers(rank)] = self.one(4, 9, 16, 17, 37, 70)
        if slots and self.flag():
            sizes[self.random.integers(rank)] = N
        return tuple(sizes)

    def thinned(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(self.one(size, size, 1) for size in shape)[self.one(0, 0, 1) :]

    def axis(self, shape):
        return int(self.random.integers(-len(shape), len(shape)))

    def axes(self, shape):
        return self.random.permutation(len(shape))[: self.random.integers(len(shape)) + 1] - self.one(0, len(shape))

    def floats(self, shape=None, low=-3.0, high=3.0, zeros=0.1):
        def make(sizes):
            return (self.random.uniform(low, high, sizes) * (self.random.random(sizes) >= zeros)).astype(np.float32)

        return Data(self.shape() if shape is None else shape, make)

    def positive(self, shape=None):
        return self.floats(shape, 0.1, 3, zeros=0)

    def picks(self, values, dtype, shape=None):
        return Data(
            self.shape() if shape is None else shape, lambda sizes: self.random.choice(values, sizes).astype(dtype)
        )

    def integers(self, shape=None, low=-9, high=10, dtype=np.int64):
        return self.picks(np.arange(low, high), dtype, shape)

    def bools(self, shape=None):
        return self.picks([False, True], bool, shape)

    def ties(self, shape=None):
        return self.integers(shape, -3, 4, np.float32)

    def extremes(self):
        return self.picks([np.nan, np.inf, -np.inf, 0, 1e-30, -1e-4, 1, -20, 20, 88, -100, 100, 3e38], np.float32)

    def weights(self, *shape, low=-1.0):
        return self.floats(shape, low, 1, zeros=0).at(1)


def unary(kind="floats", **attributes):
    return lambda draw: ([getattr(draw, kind)()], {name: draw.one(*values) for name, values in attributes.items()})


def broadcasting(*kinds, second=None):
    def case(draw):
        shape = draw.shape()
        kind = draw.one(*kinds)
        return [getattr(draw, kind)(draw.thinned(shape)), getattr(draw, second or kind)(draw.thinned(shape))], {}

    return case


def along_axis(kind="floats", **attributes):
    def case(draw):
        [x], drawn = unary(kind, **attributes)(draw)
        return [x], drawn | {"axis": draw.axis(x.shape)}

    return case


def reducing(*kinds):
    def case(draw):
        x = getattr(draw, draw.one(*kinds))()
        return [x, draw.axes(x.shape)][: draw.one(1, 2, 2, 2)], {"keepdims": draw.flag()}

    return case


def dividing(draw):
    shape = draw.shape()
    kind = draw.one(np.float32, np.int64, np.int32)
    return [draw.integers(shape, -40, 40, kind), draw.picks([-7, -1, 1, 2, 5], kind, draw.thinned(shape))], {}


def modulo(draw):
    inputs, _ = dividing(draw)
    return inputs, {"fmod": 1 if inputs[0].at(1).dtype == np.float32 else draw.flag()}


def cast(draw):
    return [draw.one(draw.floats(None, 0, 120), draw.integers(None, 0, 99), draw.bools())], {
        "to": draw.one(1, 2, 3, 6, 7, 9, 11)
    }


def where(draw):
    shape = draw.shape()
    return [draw.bools(draw.thinned(shape)), draw.floats(draw.thinned(shape)), draw.floats(draw.thinned(shape))], {}


def power(draw):
    x = draw.positive()
    return [x, draw.one(np.float32(draw.one(1, 2, 3, 0.5, -0.5, -1, 1.7)), np.int64(2), draw.floats(x.shape))], {}


def matmul(draw):
    rows = draw.one((), (1,), (N,), (7,), (2, N), (13,))
    depth = draw.one(1, 3, 16, 21, 70, 130)
    columns = draw.one(1, 4, 17, 64, 100, 210)
    x = draw.floats((*rows, depth), zeros=draw.one(0, 0.6, 1))
    with_weights = x, draw.weights(depth, columns)
    over_slots = draw.floats((3, 5, N)), draw.floats((1, N, columns))
    to_slots = x, draw.floats((depth, N))
    return draw.one(with_weights, with_weights, with_weights, over_slots, to_slots, (x, draw.weights(depth))), {}


def gemm(draw):
    rows, depth, columns = draw.one(1, N, 8), draw.one(5, 33), draw.one(3, 40)
    flips = {"transA": draw.flag(), "transB": draw.flag()}
    a = draw.floats((depth, rows) if flips["transA"] else (rows, depth), zeros=0.5)
    b = draw.weights(*((columns, depth) if flips["transB"] else (depth, columns)))
    addend = draw.one([], [draw.weights(columns)], [draw.floats((rows, columns))])
    return [a, b, *addend], flips | {"alpha": draw.one(1.0, 0.5), "beta": draw.one(1.0, -2.0)}


def einsum(draw):
    equation = draw.one("ij,jf->if", "hjd,hd->jh", "ij->j", "i,j->ji", "ij,ij,j->")
    sizes = {"i": 3, "j": N, "f": 17, "h": 2, "d": 9}
    shapes = [tuple(sizes[letter] for letter in term) for term in equation.partition("->")[0].split(",")]
    return [draw.floats(shape) for shape in shapes], {"equation": equation}


def sliding(draw, rank, dilations=True):
    return {
        "kernel_shape": [draw.one(2, 3) for _ in range(rank)],
        "strides": [draw.one(1, 2) for _ in range(rank)],
        "pads": [draw.flag() for _ in range(2 * rank)],
        "dilations": [draw.one(1, 2) if dilations else 1 for _ in range(rank)],
    }


def convolution(draw):
    rank, group = draw.one(1, 2), draw.one(1, 2)
    attributes = sliding(draw, rank) | {"group": group}
    x = draw.floats((draw.one(1, N), 3 * group, *(7, 6)[:rank]))
    return [x, draw.weights(4, 3, *attributes["kernel_shape"]), draw.weights(4)][: draw.one(2, 3)], attributes


def pooling(**attributes):
    def case(draw):
        drawn = {name: draw.one(*values) for name, values in attributes.items()}
        return [draw.floats((draw.one(1, N), 3, 7, 6))], sliding(draw, 2, dilations=not attributes) | drawn

    return case


def by_channel(parameters):
    return lambda draw: (
        [draw.floats((draw.one(1, N), 5, 9)), *(draw.weights(5, low=0.2) for _ in range(parameters))],
        {},
    )


def layer_normalisation(draw):
    shape = draw.one(1, N), 3, draw.one(8, 37)
    axis = draw.one(-1, 1)
    return [draw.floats(shape), draw.weights(*shape[axis:]), draw.weights(*shape[axis:])][: draw.one(2, 3)], {
        "axis": axis
    }


def concat(draw):
    shape = list(draw.shape())
    axis = draw.axis(shape)
    parts = []
    for _ in range(draw.one(1, 2, 3)):
        shape[axis] = draw.one(1, 18, N)
        parts.append(draw.floats(tuple(shape)))
    return parts, {"axis": axis}


def pad(draw):
    shape = draw.one(2, N), 5, 18
    pads = [0, draw.one(0, 2, -1), draw.one(0, 1), draw.flag(), draw.one(0, -2), draw.one(0, 3)]
    return [draw.floats(shape), np.array(pads), np.float32(1.5)][: draw.one(2, 3)], {}


def slicing(draw):
    x = draw.floats((N, 7, 20))
    of_slots = draw.one((0, 1, 1), (1, END, 1), (0, -1, 1), (-1, END, 1), (-1, -END, -1))
    places = -30, -7, -2, 0, 1, 5, 19, END
    of_last = draw.one(*places), draw.one(*places), draw.one(1, 1, 3)
    backwards = draw.one(6, -1, 3, 30), draw.one(-END, 0, -4), draw.one(-1, -2)
    starts, ends, steps = np.array([of_slots, of_last, backwards]).T
    return [x, starts, ends, np.array([0, -1, 1]), steps], {}


def split(draw):
    x = draw.floats((N, 38, 2))
    return draw.one(([x, np.array([17, 1, 20])], {"axis": 1}), ([x], {"axis": -2, "num_outputs": 3}))


def gather(draw):
    x = draw.one(draw.floats((6, 5, 19)), draw.weights(6, 5, 19), draw.floats((5, N, 5)))
    indices = draw.one(
        np.int64(-2), np.array([[4, 0], [-1, 2]]), draw.integers((N,), -5, 5), draw.integers((), 0, 5, np.int32)
    )
    return [x, indices], {"axis": draw.one(0, -1)}


def gather_nd(draw):
    return [draw.floats((5, 6, 18)), draw.integers((N, 2, draw.one(1, 2, 3)), -5, 5)], {}


def scatter_elements(draw):
    inputs = [draw.floats((6, 18)), draw.integers((N, 4), -6, 6), draw.floats((N, 4))]
    return inputs, {"axis": 0, "reduction": draw.one("add", "mul", "max", "min", "none")}


def scatter_nd(draw):
    if draw.flag():
        return [draw.floats((5, 18)), np.array([[3], [0]]), draw.floats((2, 18))], {}
    return [draw.floats((5, 6, 3)), draw.integers((N, 2), 0, 5), draw.floats((N, 3))], {"reduction": "add"}


def top_k(draw):
    return [draw.ties((N, 9, 5)), np.array([draw.one(1, 3, 5)])], {"axis": draw.one(1, -1), "largest": draw.flag()}


def with_steps(make):
    def case(draw):
        kind = draw.one(np.uint8, np.int8)
        shape = draw.one((), (19,))
        steps = draw.picks([0.25, 0.5, 0.03125], np.float32, shape).at(1)
        return [make(draw, kind), steps, draw.integers(shape, 0, 100, kind).at(1)], {"axis": -1}

    return case


def bytes_of(draw, shape, kind, zeros=0):
    values = np.arange(np.iinfo(kind).min, np.iinfo(kind).max + 1)
    return draw.picks(np.append(values, np.zeros(zeros)), kind, shape)


def matmul_of_bytes(draw):
    depth, columns = draw.one(3, 34, 131), draw.one(5, 48, 130)
    x = bytes_of(draw, (draw.one(1, N, 7), depth), np.uint8, zeros=draw.one(0, 2000))
    return [x, bytes_of(draw, (depth, columns), np.int8).at(1), np.float32(0.01), draw.weights(columns) / 99], {}


def matmul_by_blocks(draw):
    block, columns = draw.one(32, 128), draw.one(32, 70)
    depth = draw.one(block, 2 * block, block + 9)
    blocks = -(-depth // block)
    weights = bytes_of(draw, (columns, blocks, block), np.uint8).at(1)
    inputs = [
        draw.floats((draw.one(1, N), depth), zeros=draw.one(0, 0.7, 1)),
        weights,
        draw.weights(columns * blocks) / 99,
    ]
    attributes = {"K": depth, "N": columns, "bits": 8, "block_size": block, "accuracy_level": 4}
    return inputs + draw.one([], [None, None, draw.weights(columns)]), attributes


def with_shape(case):
    def drawn(draw):
        x = draw.floats()
        inputs, attributes = case(draw, x.shape)
        return [x, *inputs], attributes

    return drawn


def grouped(*rows):
    return {operator: case for operators, case in rows for operator in operators.split()}


CASES = grouped(
    ("Atan Cos Sin Identity Size Erf Softplus Softsign Mish HardSwish Selu Reciprocal", unary()),
    ("Exp Tanh Sigmoid Relu Neg Abs IsNaN", lambda draw: unary(draw.one("floats", "extremes"))(draw)),
    ("Ceil Floor Round Sign", lambda draw: ([draw.picks(np.arange(-12, 12) / 4, np.float32)], {})),
    ("Log Sqrt", unary("positive")),
    ("Celu Elu LeakyRelu HardSigmoid", unary(alpha=(0.3, 1.5))),
    ("Gelu", unary(approximate=("none", "tanh"))),
    ("IsInf", unary("extremes", detect_negative=(0, 1), detect_positive=(0, 1))),
    ("Not", unary("bools")),
    ("Add Sub Mul Max Min", broadcasting("floats", "floats", "integers")),
    ("Sum", broadcasting("floats")),
    ("Equal Greater GreaterOrEqual Less LessOrEqual", broadcasting("ties", "integers")),
    ("And Or Xor", broadcasting("bools")),
    ("CastLike", broadcasting("floats", second="integers")),
    ("Softmax LogSoftmax Flatten", along_axis()),
    ("ArgMax ArgMin", along_axis("ties", keepdims=(0, 1), select_last_index=(0, 1))),
    ("ReduceSum ReduceMax ReduceMin", reducing("floats", "integers")),
    ("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMean ReduceSumSquare", reducing("floats")),
) | {
    "AveragePool": pooling(count_include_pad=(0, 1)),
    "BatchNormalization": by_channel(4),
    "Cast": cast,
    "Clip": lambda draw: ([draw.floats(), draw.one(None, np.float32(-1)), draw.one(None, draw.positive(()))], {}),
    "Concat": concat,
    "Constant": lambda draw: (
        [],
        draw.one({"value": numpy_helper.from_array(draw.weights(2, 3))}, {"value_ints": [-1, 4]}, {"value_float": 0.5}),
    ),
    "ConstantOfShape": lambda draw: (
        [np.array([2, 19])],
        draw.one({}, {"value": helper.make_tensor("", 7, [1], [-3])}),
    ),
    "Conv": convolution,
    "CumSum": with_shape(lambda draw, shape: ([np.int64(draw.axis(shape))], {"reverse": draw.flag()})),
    "DequantizeLinear": with_steps(lambda draw, kind: bytes_of(draw, (N, 19), kind)),
    "Div": dividing,
    "Einsum": einsum,
    "Expand": lambda draw: ([draw.floats((N, 1, draw.one(1, 18))), np.array([2, 1, 3, 18])], {}),
    "Gather": gather,
    "GatherElements": lambda draw: (
        [draw.floats((5, N, 7)), draw.integers((4, N, 6), -5, 5)],
        {"axis": draw.one(0, -1)},
    ),
    "GatherND": gather_nd,
    "Gemm": gemm,
    "GlobalAveragePool": by_channel(0),
    "InstanceNormalization": by_channel(2),
    "LayerNormalization": layer_normalisation,
    "MatMul": matmul,
    "MaxPool": pooling(),
    "Mod": modulo,
    "PRelu": lambda draw: ([draw.floats((N, 3, 17)), draw.weights(*draw.one((1,), (3, 1), (17,)))], {}),
    "Pad": pad,
    "Pow": power,
    "QuantizeLinear": with_steps(lambda draw, kind: draw.picks(np.arange(-900, 900) / 8, np.float32, (N, 19))),
    "Range": lambda draw: (
        [np.int64(draw.one(-3, 0, 9)), np.int64(draw.one(-8, 4, 30)), np.int64(draw.one(1, 3, -2))],
        {},
    ),
    "ReduceProd": lambda draw: ([draw.floats(None, 0.9, 1.1, zeros=0)], {"keepdims": draw.flag()}),
    "Reshape": lambda draw: ([draw.floats((N, 6, 4)), np.array(draw.one([-1], [0, 3, -1], [-1, 8], [2, -1, 3]))], {}),
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "Shape": unary(start=(0, 1, -1)),
    "Slice": slicing,
    "Split": split,
    "Squeeze": lambda draw: draw.one(([draw.floats((1, N, 1, 5)), np.array([-2])], {}), ([draw.floats((1, 4, 1))], {})),
    "Tile": with_shape(lambda draw, shape: ([draw.integers((len(shape),), 1, 4).at(1)], {})),
    "TopK": top_k,
    "Transpose": with_shape(
        lambda draw, shape: ([], draw.one({}, {"perm": draw.random.permutation(len(shape)).tolist()}))
    ),
    "Trilu": lambda draw: (
        [draw.floats((2, N, draw.one(N, 18))), np.int64(draw.one(-1, 0, 2))],
        {"upper": draw.flag()},
    ),
    "Unsqueeze": with_shape(lambda draw, shape: ([np.array(draw.one([0], [-1, 1]))], {})),
    "Where": where,
    "com.microsoft.MatMulIntegerToFloat": matmul_of_bytes,
    "com.microsoft.MatMulNBits": matmul_by_blocks,
}
OUTPUTS = {"Split": 3, "TopK": 2}
