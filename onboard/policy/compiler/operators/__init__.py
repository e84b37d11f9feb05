"""The table of the ONNX operators that the compiler covers, as https://onnx.ai/onnx/operators defines them.

An entry takes a node's inputs as tensors, with None for any that is left out, and its attributes by keyword. It returns
a tensor, or a list of them. An entry that raises ValueError, or lacks a parameter for an attribute, leaves the policy
to ONNX Runtime.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from ..maths import (
    absolute,
    erf,
    exp,
    log,
    maximum,
    minimum,
    power,
    round_to_even,
    sigmoid,
    softplus,
    sqrt,
    tanh,
    unary,
)
from ..products import matmul
from ..reductions import MAX, MIN, PRODUCT, SUM, mean, softmax
from ..shaping import concatenate
from ..tensors import Tensor, where
from . import arithmetic, indexing, layers, quantised, shapes
from .arithmetic import over_axes

OPSETS = range(13, 24)
"""The versions of ONNX in which all of these operators mean what they mean here."""

OPERATORS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    # Arithmetic
    "Abs": absolute,
    "Add": operator.add,
    "Atan": unary("atan"),
    "Cast": arithmetic.cast,
    "CastLike": lambda x, like, *, saturate=1: x.cast(like.dtype),
    "Ceil": unary("ceil"),
    "Clip": arithmetic.clip,
    "Cos": unary("cos"),
    "Div": operator.truediv,
    "Erf": erf,
    "Exp": exp,
    "Floor": unary("floor"),
    "Log": log,
    "Max": lambda *inputs: reduce(maximum, inputs),
    "Min": lambda *inputs: reduce(minimum, inputs),
    "Mod": arithmetic.modulo,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Pow": power,
    "Reciprocal": lambda x: 1 / x,
    "Round": round_to_even,
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "Sin": unary("sin"),
    "Sqrt": sqrt,
    "Sub": operator.sub,
    "Sum": lambda *inputs: reduce(operator.add, inputs),
    # Comparisons and logic
    "And": operator.and_,
    "Equal": Tensor.equals,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "IsInf": arithmetic.is_infinite,
    "IsNaN": lambda x: ~x.equals(x),
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Not": operator.invert,
    "Or": operator.or_,
    "Where": where,
    "Xor": operator.xor,
    # Activations
    "Celu": lambda x, *, alpha=1.0: where(x < 0, alpha * (exp(x / alpha) - 1), x),
    "Elu": lambda x, *, alpha=1.0: where(x < 0, alpha * (exp(x) - 1), x),
    "Gelu": layers.gelu,
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: arithmetic.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * arithmetic.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, *, alpha=0.01: where(x < 0, alpha * x, x),
    "LogSoftmax": layers.log_softmax,
    "Mish": lambda x: x * tanh(softplus(x)),
    "PRelu": lambda x, slope: where(x < 0, slope * x, x),
    "Relu": lambda x: where(x < 0, 0, x),
    "Selu": lambda x, *, alpha=1.6732632, gamma=1.050701: gamma * where(x < 0, alpha * (exp(x) - 1), x),
    "Sigmoid": sigmoid,
    "Softmax": lambda x, *, axis=-1: softmax(x, axis),
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + absolute(x)),
    "Tanh": tanh,
    # Reductions
    "ArgMax": partial(arithmetic.arg_extreme, MAX),
    "ArgMin": partial(arithmetic.arg_extreme, MIN),
    "CumSum": arithmetic.cumulative_sum,
    "ReduceL1": over_axes(lambda x, axes: SUM(absolute(x), axes)),
    "ReduceL2": over_axes(lambda x, axes: sqrt(SUM(x * x, axes))),
    "ReduceLogSumExp": over_axes(layers.log_sum_exp),
    "ReduceMax": over_axes(MAX),
    "ReduceMean": over_axes(mean),
    "ReduceMin": over_axes(MIN),
    "ReduceProd": over_axes(PRODUCT),
    "ReduceSum": over_axes(SUM),
    "ReduceSumSquare": over_axes(lambda x, axes: SUM(x * x, axes)),
    # Layers
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_normalisation,
    "Conv": layers.convolution,
    "Einsum": layers.einsum,
    "Gemm": layers.gemm,
    "GlobalAveragePool": lambda x: mean(x, range(2, x.rank)),
    "InstanceNormalization": layers.instance_normalisation,
    "LayerNormalization": layers.layer_normalisation,
    "MatMul": matmul,
    "MaxPool": layers.max_pool,
    # Shapes
    "Concat": lambda *inputs, axis: concatenate(inputs, axis),
    "Constant": shapes.constant_node,
    "ConstantOfShape": shapes.filled,
    "Expand": shapes.expand,
    "Flatten": shapes.flatten,
    "Identity": lambda x: x,
    "Pad": shapes.pad_node,
    "Range": shapes.range_node,
    "Reshape": shapes.reshape_node,
    "Shape": shapes.shape_node,
    "Size": shapes.size_node,
    "Slice": shapes.slice_node,
    "Split": shapes.split,
    "Squeeze": shapes.squeeze,
    "Tile": shapes.tile,
    "Transpose": shapes.transpose_node,
    "Trilu": shapes.triangle,
    "Unsqueeze": shapes.unsqueeze,
    # Indexing
    "Gather": indexing.gather,
    "GatherElements": indexing.gather_elements,
    "GatherND": indexing.gather_nd,
    "ScatterElements": indexing.scatter_elements,
    "ScatterND": indexing.scatter_nd,
    "TopK": indexing.top_k,
    # 8-bit numbers
    "DequantizeLinear": quantised.dequantise,
    "QuantizeLinear": quantised.quantise,
    "com.microsoft.MatMulIntegerToFloat": quantised.matmul_of_bytes,
    "com.microsoft.MatMulNBits": quantised.matmul_by_blocks,
}
