"""The `reference` implementation."""

from ...conformance import contracts
from ...conformance.arithmetic import Accuracy
from ...conformance.case import Case
from ...conformance.dtypes import Array
from ...conformance.errors import unknown
from ...conformance.golden import compute
from ...conformance.planner import Graph, Options
from .. import Rejected
from ..adapting import require_runnable
from ..planning import Driver
from .faults import FAULTS
from .planner.bugs import PLAN_FAULTS
from .planner.compilation import Compilation, mixed
from .planner.compiler import Compiler
from .planner.executor import Executor


class Reference:
    """`fault` names the bugs to plant, with commas between them."""

    name = "reference"
    batches = True
    planning = "nnapi"
    accuracy = Accuracy(requantization="double")

    def __init__(self, contract: str = contracts.DEFAULT_CONTRACT, fault: str = "") -> None:
        self._contract = contracts.contract(contract)
        names = [name for name in fault.split(",") if name]
        for name in names:
            if name not in FAULTS and name not in PLAN_FAULTS:
                raise unknown("fault", name, FAULTS | PLAN_FAULTS)
        self._faults = [FAULTS[name] for name in names if name in FAULTS]
        bugs = [PLAN_FAULTS[name] for name in names if name in PLAN_FAULTS]
        self._planner = mixed(Compiler, bugs), mixed(Executor, bugs)

    def validate(self, case: Case) -> None:
        verdict = self._contract.judge(case)
        if verdict is not contracts.ACCEPT:
            raise Rejected(f"{verdict.rule}: {verdict.message}")

    def execute(self, case: Case) -> list[Array]:
        require_runnable(case)
        return self._run(case, len(self._faults))

    def plan(self, graph: Graph, drivers: list[Driver], options: Options) -> Compilation:
        return Compilation(graph, drivers, options, *self._planner)

    def _run(self, case: Case, faults: int) -> list[Array]:
        """With the first so many faults wrapped around the kernel."""
        if not faults:
            return compute(case, self.accuracy)
        fault = self._faults[faults - 1]
        if case.op not in fault.ops:
            return self._run(case, faults - 1)
        return fault.execute(case, lambda case: self._run(case, faults - 1))
