"""Implementations with known faults, for testing the harness."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np

from nnconform.conformance import compute, contract
from nnconform.conformance.contracts import Contract
from nnconform.conformance.rules import rewrite
from nnconform.impl import Rejected, Unsupported


class Validator:
    """The contract without the rule `drop`, and stricter where the expression `refuse` holds."""

    def __init__(self, drop="", refuse="False", words="too strict for {case.inputs[0].shape}"):
        steps = {
            op: rewrite(each, lambda rule: [] if rule.name in drop.split() else rule)
            for op, each in contract().steps.items()
        }
        self.rules, self.refuse, self.words = Contract("mutant", steps), compile(refuse, "refuse", "eval"), words

    def validate(self, case):
        verdict = self.rules.judge(case)
        if verdict.verdict != "accept":
            raise Rejected(verdict.message)
        if eval(self.refuse, {"case": case, "x": case.inputs[0], "y": case.outputs[0], "p": case.params}):
            raise Rejected(self.words.format(case=case))


def hog():
    held = []
    while True:
        held.append(b"x" * (20 << 20))
        time.sleep(0.005)


def flood():
    while True:
        os.write(2, b"noise " * 10_000)


def segfault():
    print("about to read address 0", file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGSEGV)


MISDEEDS = {
    "segfault": segfault,
    "abort": os.abort,
    "exit": lambda: os._exit(0),
    "hang": lambda: time.sleep(1000),
    "hog": hog,
    "flood": flood,
    "raise": lambda: {}["missing"],
    "sometimes": lambda: random.random() < 0.3 and os.abort(),
}


class Misbehaving:
    """A right validator, until an input has the rank."""

    def __init__(self, how, rank="3", pids=""):
        self.misdeed, self.rank = MISDEEDS[how], int(rank)
        if pids:
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
            with open(pids, "a") as file:
                print(os.getpid(), helper.pid, file=file)

    def validate(self, case):
        if any(x.rank >= self.rank for x in case.inputs):
            self.misdeed()
        return contract().judge(case).verdict == "accept"


class Adder:
    """`bugs` are statements that damage the result `y` of `a` and `b`."""

    ops = ["Addition"]

    def __init__(self, bugs=""):
        self.bugs = compile(bugs, "bugs", "exec")

    def execute(self, case):
        if case.inputs[0].dtype != "Float32":
            raise Unsupported("Float32 only")
        a, b = (tensor.array for tensor in case.inputs)
        with np.errstate(all="ignore"):
            scope = {"a": a, "b": b, "y": a + b, "np": np, "random": random, "Unsupported": Unsupported}
            exec(self.bugs, scope)
        return [scope["y"]]


class DeclaredAdder(Adder):
    dtypes = ["Float32"]


class Declining:
    def validate(self, case):
        raise Unsupported

    execute = validate


class Boastful:
    """It accepts what it then can't run."""

    ops = ["Abs"]

    def validate(self, case):
        return contract().judge(case).verdict == "accept"

    def execute(self, case):
        if case.inputs[0].rank == 5:
            raise Rejected("too many axes")
        return compute(case)


class Dividing:
    """It refuses what is ill-formed, but only after it has divided."""

    ops = ["Division"]

    def execute(self, case):
        if len(case.inputs) > 1 and case.inputs[1].dtype == "Signed32" and not case.inputs[1].stored.all():
            os._exit(136)
        return compute(case)


class Damaging:
    """Its kernel damages the heap, and the next ill-formed case dies of it."""

    ops = ["Floor"]
    damaged = False

    def execute(self, case):
        if self.damaged and len(case.inputs) != 1:
            os._exit(134)
        result = compute(case)
        self.damaged = True
        return result


class Asserting:
    """It aborts on any mix of dtypes or shapes, in the words of C's assert."""

    ops = ["Floor"]

    def execute(self, case):
        if len({(tensor.dtype, tensor.shape) for tensor in case.tensors}) > 1:
            os.write(2, b"layer.c:12: load(%b): Assertion `IsSupported(layer)' failed.\n" % (b"int, " * 90))
            os._exit(134)
        return compute(case)
