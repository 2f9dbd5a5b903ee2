"""Faults of the functions of one input, and of the softmaxes."""

from collections.abc import Callable

import numpy as np

from ....conformance.arithmetic import Arithmetic
from ....conformance.case import INPUT, Case
from ....conformance.dtypes import INTEGER_RANGE, QUANTIZED, Array
from ....conformance.golden import DEFAULT_ACCURACY
from ..fault import Run, encoded, fault


@np.errstate(all="ignore")
def _in_float32(case: Case, run: Run, formula: Callable[[Array], Array], applies: bool = True) -> list[Array]:
    """The formula takes the place of the kernel, between decoding and encoding."""
    if not applies:
        return run(case)
    x = Arithmetic(np.float32, DEFAULT_ACCURACY, half=False).real(case.inputs[0])
    return [encoded(formula(x), case.outputs[0])]


@fault("Activation")
def softplus_overflows(case: Case, run: Run) -> list[Array]:
    """SoftReLu is log(1 + exp(x)) as written, which is infinite from 89 up."""
    return _in_float32(case, run, lambda x: np.log1p(np.exp(x)), case.params.function == "SoftReLu")


@fault("Activation")
def sigmoid_leaves_range(case: Case, run: Run) -> list[Array]:
    """Sigmoid's approximation is accurate to 1e-7, but goes below 0 in its tail."""
    return _in_float32(case, run, lambda x: 1 / (1 + np.exp(-x)) - 1e-7, case.params.function == "Sigmoid")


@fault("Activation")
def hard_swish_coarse_sixth(case: Case, run: Run) -> list[Array]:
    """HardSwish multiplies by 0.167 instead of dividing by 6."""
    return _in_float32(case, run, lambda x: x * (np.clip(x + 3, 0, 6) * 0.167), case.params.function == "HardSwish")


@fault("Activation")
def leaky_relu_as_maximum(case: Case, run: Run) -> list[Array]:
    """LeakyReLu is max(x, a * x), which is only right for a slope up to 1."""
    return _in_float32(case, run, lambda x: np.maximum(x, case.params.a * x), case.params.function == "LeakyReLu")


@fault("Activation")
def bounded_relu_ignores_bottom(case: Case, run: Run) -> list[Array]:
    """BoundedReLu's lower limit is always 0."""
    return run(case.with_params(b=min(case.params.a, 0.0)) if case.params.function == "BoundedReLu" else case)


@fault("Rsqrt")
def rsqrt_unrefined(case: Case, run: Run) -> list[Array]:
    """Rsqrt returns the processor's 14-bit estimate."""
    return _in_float32(case, run, lambda x: ((1 / np.sqrt(x)).view(np.int32) & -512).view(np.float32))


@fault("Abs", "ElementwiseUnary")
def lowest_value_wraps(case: Case, run: Run) -> list[Array]:
    """The lowest value of a signed quantized type stays as it is, as when it is negated in that type."""
    (y,), x = run(case), case.inputs[0]
    if x.dtype in QUANTIZED and not x.offset and case.params.get("operation", "Abs") in ("Abs", "Neg"):
        lowest = INTEGER_RANGE[x.dtype][0]
        y[(x.stored == lowest) & (x.stored < 0)] = lowest
    return [y]


@fault("Floor")
def floor_through_int32(case: Case, run: Run) -> list[Array]:
    """Floor converts to a 32-bit integer and back, which saturates."""
    return _in_float32(case, run, lambda x: np.where(np.isinf(x), x, np.clip(np.floor(x), -(2**31), 2**31)))


@fault("Softmax")
def softmax_without_shift(case: Case, run: Run) -> list[Array]:
    """The row's maximum is not subtracted, so exp overflows."""

    def formula(x: Array) -> Array:
        powers = np.exp(x * case.params.beta)
        return powers / powers.sum(case.params.axis, keepdims=True)

    return _in_float32(case, run, formula)


@fault("Softmax", "LogSoftmax")
def softmax_flattens(case: Case, run: Run) -> list[Array]:
    """All axes from `axis` on are treated as one row."""
    x = case.inputs[0]
    axis = case.params.axis % x.rank
    if x.per_axis or case.outputs[0].per_axis:
        return run(case)
    rows = x.stored.reshape(*x.shape[:axis], -1)
    flat = INPUT.put(case, x.shaped(rows.shape).holding(rows)).with_params(axis=-1)
    return [run(flat.with_outputs([case.outputs[0].shaped(rows.shape)]))[0].reshape(x.shape)]


@fault("LogSoftmax")
def log_of_softmax(case: Case, run: Run) -> list[Array]:
    """LogSoftmax is the logarithm of a Softmax that has already underflowed."""
    (y,) = run(case)
    y[y.astype(np.float32) < -104] = -np.inf
    return [y]
