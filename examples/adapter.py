"""
A small backend in NumPy, behind a Python adapter. Put calls to your own kernels in place of these.

    nnconform run examples/adapter.py:Backend
"""

import numpy as np

from nnconform.impl import Unsupported


def add(case):
    a, b = map(decode, case.inputs)
    return a + b


def fully_connected(case):
    x, weight = decode(case.inputs[0]), decode(case.constants["weight"])
    y = x.reshape(len(x), -1) @ (weight.T if case.params.transpose_weight_matrix else weight)
    return y + decode(case.constants["bias"]) if case.params.bias_enabled else y


def softmax(case):
    x, axis = case.params.beta * decode(case.inputs[0]), case.params.axis
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


KERNELS = {"Addition": add, "FullyConnected": fully_connected, "Softmax": softmax}


def decode(tensor):
    """Real values from stored ones."""
    if tensor.dtype == "Float32":
        return tensor.array
    if tensor.per_axis:
        raise Unsupported("per-axis quantization")
    return (tensor.array.astype(np.float32) - tensor.offset) * tensor.scales[0]


def encode(values, tensor):
    """Stored values from real ones."""
    if tensor.dtype == "Float32":
        return values
    return np.clip(np.round(values / tensor.scales[0]) + tensor.offset, 0, 255).astype(np.uint8)


class Backend:
    # Only what is declared is generated, so the whole run goes to what the backend claims.
    ops = list(KERNELS)
    dtypes = ["Float32", "QAsymmU8"]
    partial = ["FullyConnected"]  # It may raise Unsupported even for those dtypes.

    @np.errstate(all="ignore")  # Some cases hold infinities and NaNs.
    def execute(self, case):
        return [encode(KERNELS[case.op](case), case.outputs[0])]
