"""The invariants that hold only for a planner that declares NNAPI's policy."""

from collections import Counter
from itertools import zip_longest

from .devices import ENDLESS_TEST_MS, Devices, Piece, Step
from .graph import byte_size, is_known
from .invariants import CHEAPEST, FALLBACK, FINAL, MALFORMED, ONCE, REGROWTH, STEPS, WHOLE, Invariant
from .messages import INSUFFICIENT, MAX_ROOM, OK, OP_FAILED, TIMED_OUT, Account, Ran
from .partition import INTERPRETED, Part, Partition


class Policy:
    def __init__(self, devices: Devices) -> None:
        self._devices, self._checks, self._scenario = devices, devices.checks, devices.scenario
        self._main = main = devices.scenario.graph
        self._partition = Partition(devices.scenario)
        self._all = frozenset(each.name for each in main.operations)
        self._cpu = devices.scenario.fallback_for(main.operations)
        self._outputs = set(main.outputs)
        self._passed_on = {name for part in self._partition.parts for name in part.reads if name not in part.exports}

    def _is_whole_on_cpu(self, piece: Piece) -> bool:
        return piece.device.cpu and piece.names == self._all

    def check_compilation(self, account: Account) -> None:
        checks, partition, compiled = self._checks, self._partition, account.compiled
        if not partition.parts:
            checks.require(
                CHEAPEST, compiled == "BAD_DATA", f"an operation has no device, yet the status is {compiled}"
            )
            return
        pieces = [piece for piece in self._devices.pieces if piece.run is None]
        expected = {part.names: part for part in partition.parts}
        open_ended = not partition.is_simple and any(part.is_open_ended for part in partition.parts)
        doomed = open_ended or any(part.is_beyond_device for part in partition.parts) or any(p.refused for p in pieces)
        on_cpu = doomed and bool(pieces) and self._is_whole_on_cpu(pieces[-1])
        planned = pieces[:-1] if on_cpu else pieces
        for piece in planned:
            self._check_winner(piece)
        for piece in planned:
            self._check_piece(piece, expected.pop(piece.names, None))
        checks.piece = None
        if doomed:
            right = (compiled == OK) == on_cpu == bool(self._cpu)
            wanted = "moved whole to the CPU" if self._cpu else "failed"
            checks.require(WHOLE if open_ended else FALLBACK, right, f"a step can't be made: it should have {wanted}")
        else:
            checks.require(
                CHEAPEST, compiled == OK, f"compilation failed with {compiled}, although every step can be made"
            )
            checks.require(STEPS, not expected, f"no piece was prepared for {sorted(next(iter(expected), ()))}")

    def _check_winner(self, piece: Piece) -> None:
        self._checks.piece = piece.number
        for operation in piece.graph.operations:
            winner = self._partition.winners.get(operation.name)
            best = None if winner in (None, INTERPRETED) else self._scenario.devices[winner]
            owner = best.name if best else "the interpreter" if winner else "the device that wins its If or While"
            self._checks.require(CHEAPEST, best is piece.device, f"{operation.name} belongs to {owner}")

    def _check_piece(self, piece: Piece, part: Part | None) -> None:
        checks, graph = self._checks, piece.graph
        checks.piece = piece.number
        if part is None:
            raise checks.broken(STEPS, "greedy partitioning gives no such step, or gives it only once")
        checks.require(STEPS, graph.relaxed == self._main.relaxed, "the piece has lost the graph's relaxed flag")
        source = part.source
        if self._partition.is_simple:
            checks.require(STEPS, graph == source, "one device wins everything, but didn't get the graph unchanged")
            return
        written = {name for each in graph.operations for name in each.outputs}
        read = dict.fromkeys(name for each in graph.operations for name in each.inputs if name not in written)
        inputs = [name for name in read if source.operands[name].data is None]
        given, results = (set(source.inputs), self._outputs if source is self._main else set(source.outputs))
        inputs.sort(key=lambda name: 0 if name in given else 2 if name in results else 1)
        checks.require(STEPS, list(graph.inputs) == inputs, f"its inputs are {list(graph.inputs)}, not {inputs}")
        temporaries = sorted(name for name in part.exports if name not in results)
        right = sorted(graph.outputs) == sorted(part.exports)
        right = right and list(graph.outputs[len(graph.outputs) - len(temporaries) :]) == temporaries
        checks.require(STEPS, right, f"its outputs are {list(graph.outputs)}, and should end with {temporaries}")

    def check_run(self, index: int, ran: Ran) -> None:
        """Each step's outcome settles what must follow it."""
        steps, truth = self._devices.steps[index], self._devices.truths[index]
        started: set[str] = set()
        for step, following in zip_longest(steps, steps[1:]):
            self._checks.piece = step.piece.number
            self._check_first_rooms(step, started)
            if step.outcome == "success":
                self._after_success(step, following, ran, bool(truth.endless))
            elif step.outcome == "insufficient":
                self._after_insufficient(step, following, ran)
            else:
                self._after_failure(MALFORMED if step.outcome == "malformed" else FALLBACK, step, following, ran)
        self._checks.piece = None
        if truth.endless and steps and steps[-1].outcome == "success" and ran.status.startswith("MISSED_DEADLINE"):
            limit, elapsed = self._scenario.runs[index].limit_ms, self._devices.elapsed_ms[index]
            self._checks.require(FINAL, ran.status == TIMED_OUT, f"an interpreted loop timed out with {ran.status}")
            if not any(step.fault for step in steps):
                timely = limit <= elapsed <= limit + ENDLESS_TEST_MS
                self._checks.require(FINAL, timely, f"a loop with a limit of {limit} ms ran for {elapsed}")
        if ran.status == OK and not (steps and self._is_whole_on_cpu(steps[-1].piece)):
            self._check_counts(steps, truth.executed)

    def _check_counts(self, steps: list[Step], executed: list[str]) -> None:
        counts = Counter([name for step in steps if step.outcome == "success" for name in step.executed])
        wanted = Counter(executed)
        winners = self._partition.winners
        wrong = [
            x for x in self._devices.operations if counts.get(x) != wanted.get(x) and winners.get(x) != INTERPRETED
        ]
        told = (f"{name} ran {counts[name]} times, not {wanted[name]}" for name in wrong)
        self._checks.require(ONCE, not wrong, next(told, ""))

    def _check_first_rooms(self, step: Step, started: set[str]) -> None:
        graph = step.piece.graph
        for name, room in zip(graph.outputs, step.call.outputs, strict=True):
            if name not in started and name not in self._outputs and not is_known(graph.operands[name].shape):
                started.add(name)
                right = room.bytes == byte_size(graph.operands[name], (1,))
                self._checks.require(REGROWTH, right, f"{name} started with {room.bytes} bytes, not one element")

    def _after_success(self, step: Step, following: Step | None, ran: Ran, endless: bool) -> None:
        reported = zip(step.piece.graph.outputs, step.reply.shapes, strict=False)
        empty = [name for name, each in reported if 0 in each.shape and name in self._passed_on]
        if empty and step.piece.names != self._all:
            self._expect_full_fallback(WHOLE, f"{empty[0]} came out empty", following, ran)
        elif following and self._is_whole_on_cpu(following.piece):
            invariant = FINAL if endless else ONCE
            raise self._checks.broken(invariant, "the whole graph was then run on the CPU, although no step had failed")

    def _after_insufficient(self, step: Step, following: Step | None, ran: Ran) -> None:
        graph, checks = step.piece.graph, self._checks
        reported = list(zip(graph.outputs, step.reply.shapes, step.call.outputs, strict=True))
        if any(name in self._outputs and not each.sufficient for name, each, _ in reported):
            right = following is None and ran.status == INSUFFICIENT
            checks.require(FINAL, right, f"an output was too small, yet {_sequel(following, ran)}")
            return
        wanted = {
            index: byte_size(graph.operands[name], each.shape) if is_known(each.shape) else 2 * room.bytes
            for index, (name, each, room) in enumerate(reported)
            if not each.sufficient
        }
        if max(wanted.values()) >= MAX_ROOM:
            self._after_failure(FALLBACK, step, following, ran)
            return
        if following is None or following.piece is not step.piece:
            raise checks.broken(REGROWTH, f"a temporary was too small, yet {_sequel(following, ran)}")
        for index, size in wanted.items():
            room = following.call.outputs[index].bytes
            checks.require(REGROWTH, room == size, f"{graph.outputs[index]} grew to {room} bytes, not {size}")

    def _after_failure(self, invariant: Invariant, step: Step, following: Step | None, ran: Ran) -> None:
        piece = step.piece
        cause = f"the answer was {step.fault}" if step.outcome == "malformed" else "the step failed"
        if self._is_whole_on_cpu(piece):
            self._expect_end(invariant, cause, following, ran)
        elif piece.device.cpu or not self._scenario.fallback_for(piece.graph.operations):
            self._expect_full_fallback(invariant, cause, following, ran)
        else:
            right = following and following.piece.device.cpu and following.piece.names == piece.names
            self._checks.require(
                invariant, right, f"{cause}, and the CPU should take it, yet {_sequel(following, ran)}"
            )

    def _expect_full_fallback(self, invariant: Invariant, cause: str, following: Step | None, ran: Ran) -> None:
        if self._cpu is None:
            self._expect_end(invariant, cause, following, ran)
        else:
            right = following and self._is_whole_on_cpu(following.piece)
            message = f"{cause}, and the CPU should take the whole graph, yet {_sequel(following, ran)}"
            self._checks.require(invariant, right, message)

    def _expect_end(self, invariant: Invariant, cause: str, following: Step | None, ran: Ran) -> None:
        right = following is None and ran.status in (OP_FAILED, TIMED_OUT)
        self._checks.require(invariant, right, f"{cause}, with no fallback left, yet {_sequel(following, ran)}")


def _sequel(following: Step | None, ran: Ran) -> str:
    return f"next came {following.piece}" if following else f"the run ended with {ran.status}"
