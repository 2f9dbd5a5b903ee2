"""What is right for a whole graph: its model, the scenarios it runs in, its interpreter, and the invariants."""

from .graph import Graph, Operation, case_for
from .messages import Result, Shaped, Status
from .scenario import Device, Fault, Options, Run, Scenario

__all__ = [
    "Device",
    "Fault",
    "Graph",
    "Operation",
    "Options",
    "Result",
    "Run",
    "Scenario",
    "Shaped",
    "Status",
    "case_for",
]
