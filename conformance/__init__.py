"""What is right: tensors, cases, validation rules, golden kernels and their error bounds."""

from .arithmetic import Accuracy
from .case import Case, Handles, Params
from .casefile import read_cases
from .codec import case_from, encode
from .contracts import CONTRACTS, Verdict, contract
from .dtypes import DType
from .errors import UsageError
from .golden import allowed, compute
from .ops import OPERATORS, operator
from .tensor import Layout, Tensor

__all__ = [
    "CONTRACTS",
    "OPERATORS",
    "Accuracy",
    "Case",
    "DType",
    "Handles",
    "Layout",
    "Params",
    "Tensor",
    "UsageError",
    "Verdict",
    "allowed",
    "case_from",
    "compute",
    "contract",
    "encode",
    "operator",
    "read_cases",
]
