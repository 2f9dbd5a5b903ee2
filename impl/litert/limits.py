"""
What LiteRT refuses cleanly, or its quantization specification rules out, operator by operator.

It raises the same error for a type that it lacks as for a fault, so this is decided before it sees the model.
"""

from collections.abc import Callable, Sequence

from ...conformance.dtypes import (
    ALL_DTYPES,
    BFLOAT16,
    BOOLEAN,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INTEGER_RANGE,
    PER_AXIS_S8,
    QASYMM_S8,
    QASYMM_U8,
    QSYMM_S8,
    QSYMM_S16,
    QUANTIZED,
    SIGNED32,
    SIGNED64,
    DType,
)
from ...conformance.scalars import f32
from ...conformance.tensor import Tensor
from ..tflite import LOWERINGS, Model
from ..tflite.elementwise import BUILTIN_OF
from ..tflite.graph import ABSENT
from ..tflite.schema import Fused, Options

F32, F16, BF16, I32, I64 = ({dtype} for dtype in (FLOAT32, FLOAT16, BFLOAT16, SIGNED32, SIGNED64))
U8, I8, I16, BOOL = {QASYMM_U8}, {QASYMM_S8, QSYMM_S8, PER_AXIS_S8}, {QSYMM_S16}, {BOOLEAN}
USUAL = F32 | U8 | I8 | I16


def _by_operator(*rows: tuple[str, set[DType] | frozenset[DType]]) -> dict[str, frozenset[DType]]:
    return {operator: frozenset(dtypes) for operators, dtypes in rows for operator in operators.split()}


# The types of its data that each builtin kernel takes. One that isn't listed takes all.
TYPES = _by_operator(
    ("ABS", F32 | I8 | I16 | I32),
    ("ADD MUL", USUAL | F16 | I32),
    ("ARG_MAX ARG_MIN", F32 | U8 | I8 | I32),
    ("AVERAGE_POOL_2D MAX_POOL_2D FULLY_CONNECTED RESIZE_BILINEAR", USUAL),
    # With QSymmS16 data these take 8-bit weights, which a well-formed case can't have.
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", F32 | U8 | I8),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH L2_NORMALIZATION", F32 | U8 | I8),
    ("DIV SUB MEAN SUM REDUCE_MAX REDUCE_MIN PACK SPLIT SPLIT_V", USUAL | I32),
    ("ELU", F32 | I8),
    ("EQUAL NOT_EQUAL", ALL_DTYPES - BF16),
    ("EXP LOG RSQRT SQRT", F32 | I8 | I16),
    ("FLOOR", FLOATS),
    ("GREATER LESS", ALL_DTYPES - BOOL),
    ("GREATER_EQUAL LESS_EQUAL", ALL_DTYPES - BOOL - BF16),
    ("HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1 LSTM", F32 | U8 | I8),
    ("L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOG_SOFTMAX SQUARE SQUARED_DIFFERENCE", F32),
    ("LEAKY_RELU PRELU RELU RELU6", USUAL),
    ("NEG", ALL_DTYPES - U8),
    ("SOFTMAX", USUAL | F16),
)
# Only XNNPACK has these in Float16, and it alone knows which of their cases it takes on this CPU.
XNNPACK_FLOAT16 = _by_operator(
    ("ABS DIV ELU EXP HARD_SWISH LEAKY_RELU LOG RELU RELU6 RELU_N1_TO_1 RSQRT SQRT SQUARE SQUARED_DIFFERENCE SUB", F16),
    ("AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE FULLY_CONNECTED MAX_POOL_2D", F16),
    ("MEAN REDUCE_MAX REDUCE_MIN SPLIT SUM", F16),
)
# The builtin that decides an op's dtypes, for the ops that lack some.
DECIDED_BY = {
    **{op: BUILTIN_OF[op] for op in LOWERINGS if op in BUILTIN_OF},
    "Activation": "LOGISTIC",
    "ArgMinMax": "ARG_MAX",
    "Convolution2d": "CONV_2D",
    "DepthToSpace": "DEPTH_TO_SPACE",
    "DepthwiseConvolution2d": "DEPTHWISE_CONV_2D",
    "FullyConnected": "FULLY_CONNECTED",
    "InstanceNormalization": "SQUARED_DIFFERENCE",
    "L2Normalization": "L2_NORMALIZATION",
    "LogSoftmax": "LOG_SOFTMAX",
    "Lstm": "LSTM",
    "Mean": "MEAN",
    "NnapiTransposeConv2d": "TRANSPOSE_CONV",
    "Normalization": "LOCAL_RESPONSE_NORMALIZATION",
    "Pooling2d": "MAX_POOL_2D",
    "Reduce": "SUM",
    "ResizeBilinear": "RESIZE_BILINEAR",
    "Softmax": "SOFTMAX",
    "SpaceToDepth": "SPACE_TO_DEPTH",
    "Stack": "PACK",
    "TransposeConvolution2d": "TRANSPOSE_CONV",
}
# Where the data isn't the first operand.
DATA_OPERAND = {"FILL": 1, "SPLIT": 1, "TRANSPOSE_CONV": 2}
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
# XNNPACK refuses a model in which input scale x weight scale / output scale reaches this.
XNNPACK_MULTIPLIER = 256
BIAS_SLACK = 0.02
FUSED_TOPS: dict[int, int] = {Fused.RELU_N1_TO_1: 1, Fused.RELU6: 6}

# From an operation's data, all its operands and its outputs: why it is declined, if it is.
Limit = Callable[[Tensor, list[Tensor], list[Tensor]], str | None]


def op_dtypes(with_xnnpack: bool) -> dict[str, frozenset[DType]]:
    dtypes = {"BatchNormalization": frozenset(F32 | F16)}
    for op, operator in DECIDED_BY.items():
        extra = F16 if with_xnnpack and operator in XNNPACK_FLOAT16 else set()
        dtypes[op] = TYPES.get(operator, ALL_DTYPES) | extra
    return dtypes


def keeps_quantization(x: Tensor, operands: list[Tensor], outputs: list[Tensor]) -> str | None:
    if x.dtype in QUANTIZED and not all(x.quantized_like(y) for y in (*operands, *outputs) if y.dtype in QUANTIZED):
        return "needs one scale and zero point for its inputs and outputs"
    return None


def joins(x: Tensor, operands: list[Tensor], outputs: list[Tensor]) -> str | None:
    return None if x.dtype is QASYMM_U8 else keeps_quantization(x, operands, outputs)


def fixed_output(signed: bool) -> Limit:
    """Results in [-1, 1] if `signed`, and otherwise in [0, 1]."""

    def limit(x: Tensor, _: list[Tensor], outputs: list[Tensor]) -> str | None:
        if x.dtype not in QUANTIZED:
            return None
        low, high = INTEGER_RANGE[x.dtype]
        wanted = (2 / (high - low + 1), (low + high + 1) // 2) if signed or x.dtype is QSYMM_S16 else (1 / 256, low)
        if (outputs[0].scales[0], outputs[0].offset) == wanted:
            return None
        return f"needs output scale {wanted[0]} and zero point {wanted[1]}"

    return limit


def weight_type(x: Tensor, operands: list[Tensor], outputs: list[Tensor]) -> str | None:
    weight = operands[1]
    if x.dtype is QASYMM_U8:
        return None if weight.dtype is QASYMM_U8 else "needs unsigned weights for an unsigned input"
    if x.dtype in QUANTIZED and (weight.dtype is QASYMM_U8 or weight.offset):
        return "needs symmetric weights for a signed input"
    return None


def slope_fits(x: Tensor, _: list[Tensor], outputs: list[Tensor]) -> str | None:
    return None if x.shape == outputs[0].shape else "broadcasts only its slope"


def requantizes(x: Tensor, _: list[Tensor], outputs: list[Tensor]) -> str | None:
    if x.dtype is QSYMM_S16 and outputs[0].dtype is QASYMM_U8:
        return "can't turn QSymmS16 into QAsymmU8"
    return "requantizes with one scale" if x.dtype in QUANTIZED and (x.per_axis or outputs[0].per_axis) else None


def in_domain(x: Tensor, _: list[Tensor], outputs: list[Tensor]) -> str | None:
    is_negative = x.dtype in QUANTIZED and x.data is not None and x.stored.min() < x.offset
    return "refuses a quantized value below zero" if is_negative else None


def coarse_enough(x: Tensor, _: list[Tensor], outputs: list[Tensor]) -> str | None:
    too_fine = x.dtype in QUANTIZED and x.scales[0] >= 128 * outputs[0].scales[0]
    return "needs an output scale above the input's over 128" if too_fine else None


def float_lstm(x: Tensor, operands: list[Tensor], _: list[Tensor]) -> str | None:
    """With 8-bit weights it would quantize its input too."""
    return (
        "computes in float only if all is Float32"
        if x.dtype is FLOAT32 and {y.dtype for y in operands} != F32
        else None
    )


KEEPERS = (
    "AVERAGE_POOL_2D BATCH_TO_SPACE_ND DEPTH_TO_SPACE GATHER MAXIMUM MAX_POOL_2D MINIMUM NEG PACK PAD PADV2 "
    "REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH "
    "SPLIT SPLIT_V STRIDED_SLICE TRANSPOSE"
)
LIMITS: dict[str, Limit] = {
    **dict.fromkeys(KEEPERS.split(), keeps_quantization),
    **dict.fromkeys(WEIGHTED, weight_type),
    **dict.fromkeys(("LOGISTIC", "SOFTMAX"), fixed_output(signed=False)),
    **dict.fromkeys(("L2_NORMALIZATION", "TANH"), fixed_output(signed=True)),
    **dict.fromkeys(("RSQRT", "SQRT"), in_domain),
    "CONCATENATION": joins,
    "HARD_SWISH": coarse_enough,
    "LSTM": float_lstm,
    "PRELU": slope_fits,
    "QUANTIZE": requantizes,
}


def _bias_scale_shows(x: Tensor, operands: list[Tensor], y: Tensor) -> bool:
    """Under a very fine output scale, rounding the product to float32 is enough."""
    product, has_bias = x.scales[0] * operands[1].scales[0], operands[-1].rank == 1
    return has_bias and len(operands[1].scales) == 1 and abs(f32(product) - product) > BIAS_SLACK * y.scales[0]


def _fused_problem(options: Options, y: Tensor) -> str | None:
    top = FUSED_TOPS.get(dict(options).get("fusedActivationFunction", Fused.NONE), 0)
    too_fine = y.dtype in QUANTIZED and top >= (2**31 - 256) * y.scales[0]
    return "needs its activation's limits to fit 32 bits" if too_fine else None


class Fit:
    """Which of the kernel sets can be asked to run a model. Each member is a reason why not, or None."""

    def __init__(self, model: Model, inputs: Sequence[Tensor]) -> None:
        self.all: str | None = None
        self.builtin: str | None = None
        self.xnnpack: str | None = None
        for graph in model.graphs:
            tensors = dict(enumerate(graph.tensors))
            if graph is model.main:
                tensors.update(zip(graph.inputs, inputs, strict=True))
            for operator, reads, writes, options, _ in graph.operations:
                operands = [tensors[x] for x in reads if x != ABSENT]
                outputs = [tensors[y] for y in writes]
                if problem := self._problem(operator, operands, outputs) or _fused_problem(options, outputs[0]):
                    self.all = f"{operator} {problem}"
                    return

    def _problem(self, operator: str, operands: list[Tensor], outputs: list[Tensor]) -> str | None:
        x = operands[DATA_OPERAND.get(operator, 0)]
        if x.dtype not in TYPES.get(operator, ALL_DTYPES):
            if not (x.dtype is FLOAT16 and operator in XNNPACK_FLOAT16):
                return f"has no {x.dtype} kernel"
            self.builtin = f"{operator} has a Float16 kernel only in XNNPACK"
        if x.per_axis and x.dtype in QUANTIZED and operator != "DEQUANTIZE":
            return "takes data with one scale"
        if operator in WEIGHTED and x.dtype in QUANTIZED:
            multiplier = x.scales[0] * max(operands[1].scales) / outputs[0].scales[0]
            if multiplier >= XNNPACK_MULTIPLIER * (1 - 2**-22) and x.dtype is not QSYMM_S16:
                self.xnnpack = f"XNNPACK's {operator} needs a multiplier below {XNNPACK_MULTIPLIER}"
            if (x.dtype is QASYMM_U8 or operator == "FULLY_CONNECTED") and _bias_scale_shows(x, operands, outputs[0]):
                return f"needs the bias's scale within {BIAS_SLACK} output steps of the exact product"
        return LIMITS[operator](x, operands, outputs) if operator in LIMITS else None
