"""What to try: Hypothesis strategies for your own `@given` tests. docs/strategies.md describes them."""

from .public import descriptors, invalid_cases, quantization_params, tensor_infos, valid_cases

__all__ = ["descriptors", "invalid_cases", "quantization_params", "tensor_infos", "valid_cases"]
