"""The ways to extend a graph from one of its values. Each returns None, having added nothing, where it can't apply."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ..conformance.dtypes import BOOLEAN, FLOAT32, QSYMM_S8, QUANTIZED, SIGNED32
from ..conformance.planner.graph import COMPRESS
from ..conformance.tensor import Tensor
from .graphs_builder import DATA_LIMIT, Scope, Value, filled, flags, holding

Move = Callable[[Scope, Value], Value | None]
MAX_SIZE = 12
_BOUNDS: dict[str, Callable[[int, int], int]] = {
    "Addition": int.__add__,
    "Subtraction": int.__add__,
    "Multiplication": int.__mul__,
    "Maximum": max,
    "Minimum": max,
}


def copy(scope: Scope, x: Value, declared: Tensor | None = None) -> Value:
    """This always applies."""
    return scope.emit("Addition", [x.name, scope.constant(holding(x.kind, (1, 1), [0]))], x, declared)


def combine(op: str, scope: Scope, x: Value, declared: Tensor | None = None, y: Value | None = None) -> Value | None:
    """With a value of the same shape, or a constant row."""
    bound = _BOUNDS[op]
    if not scope.offers(op, x.kind.dtype) or bound(x.bound, y.bound if y else 2) > x.limit:
        return None
    if y is None:
        peers = [each for each in scope.values if each.is_like(x) and bound(x.bound, each.bound) <= x.limit]
        y = scope.choose("peer", [None, *(each for each in peers[-8:] if each is not x or op == "Addition")])
    name = y.name if y else scope.constant(filled(x.kind, (1, x.cols), scope.rng(), 2))
    return scope.emit(op, [x.name, name], replace(x, bound=bound(x.bound, y.bound if y else 2)), declared)


def relu(scope: Scope, x: Value) -> Value | None:
    if not scope.offers("Activation", x.kind.dtype):
        return None
    return scope.emit("Activation", [x.name], x, params={"function": "ReLu"})


def clamp(scope: Scope, x: Value, most: int = 6, declared: Tensor | None = None) -> Value | None:
    if not scope.offers("Activation", x.kind.dtype):
        return None
    params = {"function": "BoundedReLu", "a": float(most), "b": float(-most)}
    return scope.emit("Activation", [x.name], replace(x, bound=min(most, x.bound)), declared, params=params)


def _weights(op: str, scope: Scope, x: Value, shape: tuple[int, ...]) -> Tensor:
    """Of magnitude 1, or 2 where each channel has its own scale."""
    if x.kind.dtype not in QUANTIZED:
        return filled(x.kind, shape, scope.rng(), 1)
    if not (scope.offers(op, QSYMM_S8) and scope.chance("per_channel", 2)):
        offset = 128 if x.kind.offset > 100 else 0
        return filled(Tensor((), x.kind.dtype, (1.0,), offset), shape, scope.rng(), 1)
    levels = filled(Tensor((), QSYMM_S8, (1.0,), 0), shape, scope.rng(), 1)
    return replace(levels, scales=tuple([1.0 + index % 2 for index in range(shape[0])]), quant_dim=0)


def _weighted_bound(x: Value, terms: int) -> int:
    return x.bound * terms * (2 if x.kind.dtype in QUANTIZED else 1) + DATA_LIMIT


def _bias(scope: Scope, x: Value, weight: Tensor) -> Tensor:
    count = weight.shape[0]
    if x.kind.dtype not in QUANTIZED:
        return filled(x.kind, (count,), scope.rng())
    scales = tuple([x.kind.scales[0] * scale for scale in weight.scales])
    return Tensor((count,), SIGNED32, scales, 0, weight.quant_dim).holding([2 * (i % 3 - 1) for i in range(count)])


def fully_connected(scope: Scope, x: Value) -> Value | None:
    if not scope.offers("FullyConnected", x.kind.dtype) or (bound := _weighted_bound(x, x.cols)) > x.limit:
        return None
    units = x.cols if scope.depth else scope.choose("units", (2, 1, 3, 4))
    weight = _weights("FullyConnected", scope, x, (units, x.cols))
    constants = {"weight": scope.constant(weight), "bias": scope.constant(_bias(scope, x, weight))}
    params = {"bias_enabled": True, "transpose_weight_matrix": True}
    return scope.emit(
        "FullyConnected", [x.name], replace(x, cols=units, bound=bound), constants=constants, params=params
    )


def convolution(scope: Scope, x: Value) -> Value | None:
    """Over the matrix as a one-channel image."""
    offered = scope.offers("Convolution2d", x.kind.dtype) and scope.offers("Reshape", x.kind.dtype)
    if not offered or x.varies or (bound := _weighted_bound(x, 2)) > x.limit:
        return None
    shape, filters = (1, x.rows, x.cols, 1), 1 + (2 * x.cols <= MAX_SIZE)
    image = scope.add("Reshape", [x.name], [x.kind.shaped(shape)], params={"target_shape": list(shape)})
    weight = _weights("Convolution2d", scope, x, (filters, 1, 2, 1))
    constants = {"weight": scope.constant(weight), "bias": scope.constant(_bias(scope, x, weight))}
    params = {"pad_left": 1, "bias_enabled": True, "data_layout": "NHWC"}
    image = scope.add(
        "Convolution2d", image, [x.kind.shaped((*shape[:3], filters))], constants=constants, params=params
    )
    like = replace(x, cols=x.cols * filters, bound=bound)
    return scope.emit("Reshape", image, like, params={"target_shape": [like.rows, like.cols]})


def convert(scope: Scope, x: Value) -> Value | None:
    """Between Float32 and the scenario's quantized type."""
    kinds = scope.shared.kinds
    if len(kinds) < 2:
        return None
    like = replace(x, kind=kinds[x.kind.dtype is FLOAT32])
    op = "Quantize" if x.kind.dtype is FLOAT32 else "Dequantize"
    return scope.emit(op, [x.name], like) if scope.offers(op, x.kind.dtype) and x.bound <= like.limit else None


def transpose(scope: Scope, x: Value) -> Value | None:
    if x.varies or not scope.offers("Transpose", x.kind.dtype):
        return None
    return scope.emit("Transpose", [x.name], replace(x, rows=x.cols, cols=x.rows), params={"dim_mappings": [1, 0]})


def stacked(scope: Scope, x: Value, y: Value, declared: Tensor | None = None) -> Value:
    varies = scope.shared.name("rows") if x.varies or y.varies else ""
    like = Value("", x.kind, x.rows + y.rows, x.cols, max(x.bound, y.bound), varies, x.may_be_empty and y.may_be_empty)
    return scope.emit("Concat", [x.name, y.name], like, declared, params={"concat_axis": 0})


def concat(scope: Scope, x: Value) -> Value | None:
    peers = [y for y in scope.values[-8:] if (y.kind, y.cols) == (x.kind, x.cols) and x.rows + y.rows <= MAX_SIZE]
    return stacked(scope, x, scope.choose("peer", peers)) if peers and scope.offers("Concat", x.kind.dtype) else None


def split(scope: Scope, x: Value) -> Value | None:
    if x.varies or x.rows < 2 or not scope.offers("Splitter", x.kind.dtype):
        return None
    parts = [replace(x, rows=rows) for rows in (x.rows // 2, x.rows - x.rows // 2)]
    params = {"view_origins": [[0, 0], [parts[0].rows, 0]], "view_sizes": [[part.rows, x.cols] for part in parts]}
    names = scope.add("Splitter", [x.name], list(map(scope.declared, parts)), params=params)
    scope.keep(names[0], parts[0])
    return scope.keep(names[1], parts[1])


def compress(scope: Scope, x: Value) -> Value | None:
    if x.varies:
        return None
    nothing = Tensor.of((x.rows,), BOOLEAN).holding([0] * x.rows)
    mask = scope.fed(nothing.shaped((x.rows,)), lambda rng, run: flags((x.rows,), rng) if rng.randrange(5) else nothing)
    like = replace(x, rows=(x.rows + 1) // 2, varies=scope.shared.name("rows"), may_be_empty=True)
    return scope.emit(COMPRESS, [x.name, mask], like)


def folded(scope: Scope, x: Value) -> Value | None:
    """An operation that reads only constants."""
    if x.varies:
        return None
    name = scope.constant(filled(x.kind, (x.rows, x.cols), scope.rng()))
    return copy(scope, replace(x, name=name, bound=DATA_LIMIT))


# These give a value like the one that they are given. Repeats are weights.
KEEPING_SHAPE: tuple[Move, ...] = (
    *(partial(combine, op) for op in ("Addition", *_BOUNDS, "Subtraction")),
    *(relu, clamp, fully_connected),
)
ANY_SHAPE: tuple[Move, ...] = (
    *KEEPING_SHAPE,
    *(fully_connected, convert, convert, transpose, concat, split, convolution),
)
