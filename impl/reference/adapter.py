"""The `reference` implementation."""

from ...conformance import contracts
from ...conformance.arithmetic import Accuracy
from ...conformance.case import Case
from ...conformance.dtypes import Array
from ...conformance.errors import unknown
from ...conformance.golden import compute
from ...conformance.ops import OPERATORS
from .. import Rejected, Unsupported
from .faults import FAULTS

# Robustness cases and users' files can describe far more than a machine holds.
MAX_OUTPUT_ELEMENTS = 1 << 28


class Reference:
    """`fault` names the bugs to plant, with commas between them."""

    name = "reference"
    accuracy = Accuracy(requantization="double")

    def __init__(self, contract: str = contracts.DEFAULT_CONTRACT, fault: str = "") -> None:
        self._contract = contracts.contract(contract)
        names = [name for name in fault.split(",") if name]
        for name in names:
            if name not in FAULTS:
                raise unknown("fault", name, FAULTS)
        self._faults = [FAULTS[name] for name in names]

    def validate(self, case: Case) -> None:
        verdict = self._contract.judge(case)
        if verdict is not contracts.ACCEPT:
            raise Rejected(f"{verdict.rule}: {verdict.message}")

    def execute(self, case: Case) -> list[Array]:
        if OPERATORS[case.op].kernel is None:
            raise Unsupported(f"{case.op} computes nothing")
        if broken := contracts.ill_formed(case):
            raise Rejected(f"{broken[0].name}: {broken[1]}")
        if any(tensor.data is None for tensor in case.operands):
            raise Rejected("an input or constant has no data")
        if any(tensor.size > MAX_OUTPUT_ELEMENTS for tensor in case.outputs):
            raise Unsupported(f"an output has over {MAX_OUTPUT_ELEMENTS} elements")
        return self._run(case, len(self._faults))

    def _run(self, case: Case, faults: int) -> list[Array]:
        """With the first so many faults wrapped around the kernel."""
        if not faults:
            return compute(case, self.accuracy)
        fault = self._faults[faults - 1]
        if case.op not in fault.ops:
            return self._run(case, faults - 1)
        return fault.execute(case, lambda case: self._run(case, faults - 1))
