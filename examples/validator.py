"""
A validator for three operators. It runs nothing, so it takes no part in the `execute` suite.

    nnconform run examples/validator.py:Validator

`nnconform list rules --op Pooling2d` shows what the contract asks of an operator.
"""

from nnconform.impl import Rejected

DTYPES = {"Float32", "Float16", "BFloat16", "QAsymmU8", "QAsymmS8", "QSymmS16"}


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


class Validator:
    ops = ["Activation", "Pooling2d", "Softmax"]

    def validate(self, case):
        require(len(case.inputs) == len(case.outputs) == 1, "it takes one input and one output")
        x, y = case.inputs[0], case.outputs[0]
        require(x.dtype in DTYPES, f"the input can't be {x.dtype}")
        require(y.dtype == x.dtype, "the input and output differ in type")
        if case.op == "Pooling2d":
            require(len(x.shape) == len(y.shape) == 4, "pooling takes tensors of rank 4")
        else:
            require(y.shape == x.shape, "the input and output differ in shape")
