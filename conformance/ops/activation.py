"""Activation. Errors are counted in roundoffs, of the result where they are relative and of 1 where absolute."""

from math import isfinite
from typing import Literal

import numpy as np

from ..arithmetic import Arithmetic, Estimate
from ..case import INPUT, OUTPUT, Case, Params
from ..checks import counts, dtype_in, same_dtype, same_shape
from ..dtypes import BFLOAT16, FLOAT_INFO, USUAL_DTYPES, Array
from ..operator import OUTPUT_SHAPES, Operator, input_shape
from ..rules import rule, when
from .binary import leaky
from .unary import EXP_REACH, NON_NEGATIVE, RANGE_FEATURES, Function, absolute, applying, sqrt, table_error


class ActivationParams(Params, frozen=True):
    function: Literal[
        "Sigmoid",
        "TanH",
        "Linear",
        "ReLu",
        "BoundedReLu",
        "SoftReLu",
        "LeakyReLu",
        "Abs",
        "Sqrt",
        "Square",
        "Elu",
        "HardSwish",
    ] = "Sigmoid"
    a: float = 0.0
    b: float = 0.0


# The params that each function multiplies by or adds. BoundedReLu's are limits.
COEFFICIENTS = {"TanH": ("a", "b"), "Linear": ("a", "b"), "LeakyReLu": ("a",), "Elu": ("a",)}


def sigmoid(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """Rational approximations are only accurate in absolute terms."""
    value = 1 / (1 + np.exp(-x))

    def error() -> Array:
        # One that declares 16-bit arithmetic may also round the exponential and the sum to BFloat16.
        is_narrow = case.inputs[0].dtype is BFLOAT16 and num.accuracy.accumulator == "Float16"
        return 8 * num.roundoff + table_error(case) + is_narrow * float(FLOAT_INFO[BFLOAT16].eps) * value

    return Estimate(value, error, clamp=(0, 1))


def tanh(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """The absolute part is for kernels that go through exp or sigmoid, and cancel near 0."""
    a, b = case.params.a, case.params.b
    value = a * np.tanh(b * x)
    return Estimate(value, lambda: num.relative(32 * abs(value) + 4 * abs(a)) + abs(a) * table_error(case))


def linear(x: Array, case: Case, num: Arithmetic) -> Estimate:
    product, b = case.params.a * x, case.params.b
    return Estimate(product + b, lambda: num.relative(abs(product) + abs(b), 3))


def relu(x: Array, case: Case, num: Arithmetic) -> Estimate:
    return Estimate(np.fmax(x, 0), nan_ok=lambda: np.isnan(x), clamp=NON_NEGATIVE, sources=case.inputs)


def bounded_relu(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """A NaN stays, or becomes whichever limit is applied first."""
    top, bottom = case.params.a, case.params.b
    return Estimate(
        np.fmin(np.fmax(x, bottom), top),
        alternatives=[np.fmax(np.fmin(x, top), bottom)] if np.isnan(x).any() else (),
        nan_ok=lambda: np.isnan(x),
        clamp=(bottom, top),
        sources=case.inputs,
    )


def soft_relu(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """1 + exp(x) rounds at 1, and x + log(1 + exp(-x)) at the size of x. An exp that overflows is not excused."""
    value = np.logaddexp(0, x)
    return Estimate(value, lambda: num.relative(8 * (value + 1) + np.minimum(abs(x), EXP_REACH), 2), clamp=NON_NEGATIVE)


def leaky_relu(x: Array, case: Case, num: Arithmetic) -> Estimate:
    return leaky(x, case.params.a, num)


def square(x: Array, case: Case, num: Arithmetic) -> Estimate:
    value = x * x
    return Estimate(value, lambda: num.relative(value))


def elu(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """exp(x) - 1 cancels near 0, so the error is absolute."""
    a, below = case.params.a, x < 0
    return Estimate(np.where(below, a * np.expm1(x), x), lambda: below * (12 * abs(a) * num.roundoff))


def hard_swish(x: Array, case: Case, num: Arithmetic) -> Estimate:
    """The gate has an absolute error until it closes. The definition itself multiplies by 6 before it divides."""
    value = x * (np.minimum(np.maximum(x + 3, 0), 6) / 6)
    return Estimate(
        value,
        lambda: np.where(x * 6 < num.largest, num.relative(x, 6) * (x > -4), np.inf),
        free=lambda: x == -np.inf,
    )


FUNCTIONS: dict[str, Function] = {
    "Sigmoid": sigmoid,
    "TanH": tanh,
    "Linear": linear,
    "ReLu": relu,
    "BoundedReLu": bounded_relu,
    "SoftReLu": soft_relu,
    "LeakyReLu": leaky_relu,
    "Abs": absolute,
    "Sqrt": sqrt,
    "Square": square,
    "Elu": elu,
    "HardSwish": hard_swish,
}


def _coefficients(case: Case) -> list[float]:
    return [case.params[name] for name in COEFFICIENTS.get(case.params.function, ())]


def _is_bounded(case: Case) -> bool:
    return case.params.function == "BoundedReLu"


@rule("coefficients.finite")
def finite_coefficients(case: Case) -> str | None:
    """a and b are finite where the function multiplies by them or adds them."""
    p: ActivationParams = case.params
    return None if all(map(isfinite, _coefficients(case))) else f"{p.function} has a = {p.a:.9g} and b = {p.b:.9g}"


@rule("limits.ordered")
def ordered_limits(case: Case) -> str | None:
    """BoundedReLu's top, a, is at least its bottom, b."""
    p: ActivationParams = case.params
    return None if p.a >= p.b else f"the top, a, is {p.a:.9g} and the bottom, b, is {p.b:.9g}"


ACTIVATION = Operator(
    "Activation",
    params=ActivationParams,
    dtypes=USUAL_DTYPES,
    contract=[
        counts(inputs=1, outputs=1),
        dtype_in(INPUT, USUAL_DTYPES),
        same_dtype(INPUT, OUTPUT),
        same_shape(INPUT, OUTPUT),
    ],
    well_formed=when(_is_bounded, ordered_limits, otherwise=finite_coefficients),
    implied=OUTPUT_SHAPES,
    shapes=input_shape,
    kernel=applying(lambda case: FUNCTIONS[case.params.function]),
    features={
        **RANGE_FEATURES,
        "negative-coefficient": lambda case: any(value < 0 for value in _coefficients(case)),
        "zero-coefficient": lambda case: 0 in _coefficients(case),
        "coefficient-above-1": lambda case: any(value > 1 for value in _coefficients(case)),
        "nonzero-bottom": lambda case: _is_bounded(case) and case.params.b != 0,
    },
)
