"""What the harness costs beside LiteRT itself, for the same passing cases. Usage: litert.py [KERNELS]"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Idle threads spin, and would count as CPU time.

import sys
import time

import psutil
from tabulate import tabulate

from nnconform.conformance import case_from
from nnconform.impl.litert.adapter import LiteRT
from nnconform.impl.tflite import model_of
from nnconform.runner.configuring import settings_for
from nnconform.runner.settings import Unit
from nnconform.runner.suites.execute import Execute

OPS = ("Concat", "Convolution2d", "Maximum", "Mean", "Pooling2d", "Transpose", "TransposeConvolution2d")
CASES = 600


class Recording(Execute):
    """It keeps what it sends, and leaves failures unshrunk."""

    sent: list[bytes]

    def examine(self, trials):
        outcomes = super().examine(trials)
        self.sent += [trial.wire for trial, outcome in zip(trials, outcomes, strict=False) if outcome == "pass"]
        return [outcome if outcome == "pass" else "unsupported" for outcome in outcomes]


def cpu_seconds() -> float:
    """Of this process and the implementation's."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def own_costs(adapter: LiteRT, wires: list[bytes]) -> tuple[float, float]:
    """The seconds that it takes to build the models, and to load and run them."""
    cases = [case_from(wire) for wire in wires]
    start = time.process_time()
    models = [model_of(case) for case in cases]
    for model in models:
        model.serialized = lambda content=model.serialized(): content  # noqa: B008
    built = time.process_time()
    for case, model in zip(cases, models, strict=True):
        adapter.run(model, case.inputs)
    return built - start, time.process_time() - built


def main(kernels: str = "all") -> None:
    settings, adapter = settings_for("litert", options={"kernels": kernels}, seed=0), LiteRT(kernels)
    rows = []
    with settings.session() as session:
        for op in (OPS[0], *OPS):  # The first warms up.
            suite = Recording(Unit("execute", op, seed=0, part=0, cases=CASES), session, settings)
            suite.sent, start = [], cpu_seconds()
            suite.run()
            whole, count = cpu_seconds() - start, len(suite.sent)
            build, run = own_costs(adapter, suite.sent)
            rows.append([op, count, *(1e3 * seconds / count for seconds in (whole, build, run))])
    rows = [*rows[1:], ["mean", *(sum(column) / len(OPS) for column in list(zip(*rows[1:], strict=True))[1:])]]
    table = [[*row, (row[2] - row[3] - row[4]) / (row[3] + row[4])] for row in rows]
    print(tabulate(table, ["op", "cases", "ms in all", "build", "load and run", "harness / runtime"], floatfmt=".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
