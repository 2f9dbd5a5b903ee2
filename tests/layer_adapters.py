"""Faulty implementations for the tests of `--model`. They lie apart so that their processes start quickly."""

from nnconform.conformance import compute
from nnconform.impl import Rejected, Unsupported


class DropsChannels:
    """Its convolution reads only 16 channels. It knows only NHWC, has no pooling, and declines Addition."""

    ops = ["Addition", "Convolution2d", "DepthwiseConvolution2d"]
    layouts = ["NHWC"]

    def execute(self, case):
        if case.op == "Addition":
            raise Unsupported("not yet")
        assert case.params.data_layout == "NHWC"
        if case.op == "Convolution2d":
            values = case.inputs[0].array
            values[..., 16:] = 0
            case = case.slots()[0].put(case, case.inputs[0].holding(values))
        return compute(case)


class RefusesStrides:
    ops = ["Convolution2d"]

    def validate(self, case):
        if case.params.stride_x > 1:
            raise Rejected("no strides")
