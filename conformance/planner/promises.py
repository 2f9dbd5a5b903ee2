"""The invariants that every planner must keep, judged on its account of a scenario and on the devices' records."""

import numpy as np

from ..tensor import Tensor
from .devices import Devices
from .graph import Graph, byte_size, is_known, refines
from .interpreter import Truth
from .invariants import (
    BUFFERS,
    BURST,
    CONTROL,
    DEADLINE,
    ENDS,
    INDEPENDENT,
    LARGE_ENOUGH,
    NO_DEVICE,
    RECOVERS,
    SHAPES,
    SURFACES,
    TOO_SMALL,
    VALUES,
)
from .messages import INSUFFICIENT, OK, Account, Ran
from .scenario import Scenario


def check_compilation(devices: Devices, account: Account) -> None:
    scenario, checks, compiled = devices.scenario, devices.checks, account.compiled == OK
    plain = (each for each in devices.operations.values() if not each.graphs and scenario.devices)
    if orphans := [each.name for each in plain if not any(device.supports(each) for device in scenario.devices)]:
        checks.require(NO_DEVICE, not compiled, f"it compiled, although no device supports {orphans}")
        return
    refused = next((piece for piece in devices.pieces if piece.refused and piece.run is None), None)
    if refused and scenario.options.listed:
        checks.require(SURFACES, not compiled, f"it compiled, although {refused} could not be prepared")
    elif refused and scenario.fallback_for(scenario.graph.operations):
        checks.require(RECOVERS, compiled, f"compilation gave up when {refused} could not be prepared")
    elif not compiled and not refused and not _is_awkward(scenario):
        raise checks.broken(VALUES, f"compilation failed with {account.compiled}, although nothing went wrong")


def _must_split(scenario: Scenario) -> bool:
    """Whether the planner may find itself unable to give the whole graph to the CPU."""
    return bool(scenario.devices) and not scenario.fallback_for(scenario.graph.operations)


def _is_awkward(scenario: Scenario) -> bool:
    """Whether a planner may fairly fail to find pieces that the devices can take."""
    if not _must_split(scenario):
        return False
    unknown = not all(is_known(tensor.shape) for tensor in scenario.graph.all_operands().values())
    cpus = [device for device in scenario.devices if device.cpu]
    return (
        (unknown and any(device.old for device in scenario.devices))
        or any(each.graphs and not any(cpu.supports(each) for cpu in cpus) for each in scenario.graph.operations)
        or any(map(_has_loose_end, scenario.graph.family()))
    )


def _has_loose_end(graph: Graph) -> bool:
    """An operation that reads only constants, or whose results nothing needs."""
    needed = {*graph.outputs, *(name for each in graph.operations for name in each.inputs)}
    return any(
        needed.isdisjoint(each.outputs) or all(graph.operands[name].data is not None for name in each.inputs)
        for each in graph.operations
    )


def check_run(devices: Devices, index: int, ran: Ran, misled: bool) -> None:
    """A planner is `misled` if it got a malformed answer and never promised to notice. It need only come to an end."""
    scenario, checks = devices.scenario, devices.checks
    run, truth, steps = scenario.runs[index], devices.truths[index], devices.steps[index]
    if run.mode == "foreign_burst":
        checks.require(BURST, ran.status == "BAD_DATA", f"a run on another compilation's burst gave {ran.status}")
        return
    if run.mode == "busy_burst" and ran.intruder:
        checks.require(BURST, ran.intruder == "BAD_STATE", f"a run on a burst that was in use gave {ran.intruder}")
    if scenario.devices:
        checks.tested.add(ENDS)
        _check_buffers(devices, index, ran)
    if misled:
        return
    failed = [step for step in steps if step.outcome in ("error", "malformed") or step.fault == "greedy"]
    if failed and scenario.options.listed:
        checks.require(SURFACES, ran.status != OK, f"the run succeeded, although {failed[0].piece} failed")
    elif failed and not failed[0].piece.device.cpu and not _must_split(scenario) and ran.status != INSUFFICIENT:
        tried = ran.status == OK or truth.endless or steps[-1].piece is not failed[0].piece
        checks.require(RECOVERS, tried, f"the run ended with {ran.status} as soon as {failed[0].piece} failed")
    excused = any(step.fault for step in failed) or (truth.has_empty and _must_split(scenario))
    if truth.endless:
        _check_endless(devices, index, ran, excused)
    elif ran.status.startswith("MISSED_DEADLINE"):
        raise checks.broken(DEADLINE, f"the run gave {ran.status}, although every loop ends in time")
    else:
        _check_ending(devices, index, ran, excused)
    if index or run.mode != "sync":
        checks.tested.add(INDEPENDENT)  # The runner blames it for what goes wrong only here, and not in a lone run.


def _check_buffers(devices: Devices, index: int, ran: Ran) -> None:
    graph, run, checks = devices.scenario.graph, devices.scenario.runs[index], devices.checks
    if ran.inputs is not None:
        checks.require(BUFFERS, ran.inputs == [run.inputs[x].data for x in graph.inputs], "an input was written to")
    for name, data in zip(graph.outputs, ran.data, strict=False):
        room = run.room(graph, name)
        checks.require(BUFFERS, len(data) <= room, f"{len(data)} bytes were written to the {room} of {name}")
    if ran.status not in (OK, INSUFFICIENT):
        checks.require(TOO_SMALL, not ran.shapes, f"shapes were reported after {ran.status}")


def _check_endless(devices: Devices, index: int, ran: Ran, excused: bool) -> None:
    limit, elapsed = devices.scenario.runs[index].limit_ms, devices.elapsed_ms[index]
    if ran.status.startswith("MISSED_DEADLINE"):
        devices.checks.require(DEADLINE, elapsed >= limit / 2, f"a loop was given up after {elapsed} of {limit} ms")
    else:
        # A planner may meet a small buffer or an empty tensor before it starts the loop.
        early = ran.status != OK and (excused or not elapsed)
        devices.checks.require(DEADLINE, early, f"a run with an endless loop gave {ran.status}")


def _check_ending(devices: Devices, index: int, ran: Ran, excused: bool) -> None:
    scenario, checks, truth = devices.scenario, devices.checks, devices.truths[index]
    graph, run = scenario.graph, scenario.runs[index]
    small = [y for y in graph.outputs if scenario.devices and byte_size(truth.values[y]) > run.room(graph, y)]
    if ran.status not in (OK, INSUFFICIENT):
        invariant = CONTROL if devices.after_control else VALUES
        checks.require(invariant, excused, f"the run failed with {ran.status}, although no device was at fault")
    elif small:
        checks.require(TOO_SMALL, ran.status == INSUFFICIENT, f"the run succeeded, although {small} had no room")
        checks.require(TOO_SMALL, len(ran.shapes) == len(graph.outputs), f"{len(ran.shapes)} shapes were reported")
        marked = [y for y, each in zip(graph.outputs, ran.shapes, strict=True) if not each.sufficient]
        message = f"{marked} were marked as too small, and {small} are"
        checks.require(TOO_SMALL, marked and set(marked) <= set(small), message)
        for name, each in zip(graph.outputs, ran.shapes, strict=True):
            true = truth.values[name].shape
            checks.require(TOO_SMALL, refines(true, each.shape), f"{name} is {list(true)}, not {list(each.shape)}")
    else:
        if scenario.devices:
            checks.require(LARGE_ENOUGH, ran.status == OK, f"the run gave {ran.status}, although every output had room")
        _check_results(devices, truth, ran)


def _check_results(devices: Devices, truth: Truth, ran: Ran) -> None:
    outputs, checks = devices.scenario.graph.outputs, devices.checks
    counts = f"{len(ran.shapes)} shapes and {len(ran.data)} buffers came back for {len(outputs)} outputs"
    checks.require(SHAPES, len(ran.shapes) == len(ran.data) == len(outputs), counts)
    for name, reported in zip(outputs, ran.shapes, strict=True):
        true = truth.values[name].shape
        message = f"{name} was reported as {list(reported.shape)}, and is {list(true)}"
        checks.require(SHAPES, reported.shape == true, message)
        checks.require(SHAPES, reported.sufficient, f"{name} was marked as too small in a run that succeeded")
    for name, data in zip(outputs, ran.data, strict=True):
        difference = _difference(truth.values[name], data)
        checks.require(CONTROL if name in devices.after_control else VALUES, not difference, f"{name}{difference}")


def _difference(true: Tensor, data: bytes) -> str | None:
    if data == true.data:
        return None
    if len(data) != byte_size(true):
        return f" has {len(data)} bytes, not {byte_size(true)}"
    got = np.frombuffer(data, true.stored.dtype).reshape(true.shape)
    wrong = np.argwhere(got != true.stored)  # Zeros of either sign are equal.
    if not len(wrong):
        return None
    at = tuple(wrong[0].tolist())
    return f"{list(at)} is {got[at]}, not {true.stored[at]}; {len(wrong)} of {true.size} wrong"
