"""Graphs, and the scenarios in which they are compiled and run."""

import random
from functools import partial
from typing import get_args

from hypothesis import strategies as st

from ..conformance.dtypes import FLOAT32, QASYMM_S8, QASYMM_U8, QSYMM_S8, SIGNED32
from ..conformance.planner.graph import COMPRESS, IF, WHILE, Graph, byte_size, is_known
from ..conformance.planner.scenario import DEFAULT_LOOP_MS, Device, Fault, Feature, Options, Run, Scenario
from ..conformance.tensor import Tensor
from .graphs_builder import DATA_LIMIT, Palette, Scope, Shared, Value, filled
from .graphs_control import branch, loop
from .graphs_moves import ANY_SHAPE, KEEPING_SHAPE, combine, compress, copy, folded
from .picker import Picker, drawn

MAX_OPERATIONS = 40
# Most bugs need few operations, and a small graph is cheap.
SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 12, 16, 24, MAX_OPERATIONS)
LONGEST_MOVE = 3
FLOAT = Tensor.of((), FLOAT32)
QUANTIZATIONS = (
    Tensor((), QASYMM_U8, (1.0,), 128),
    Tensor((), QASYMM_S8, (1.0,), 0),
    Tensor((), QASYMM_U8, (0.5,), 115),
    Tensor((), QASYMM_S8, (0.5,), -7),
)
# The rank in which graphs use each operator.
GRAPH_OPS = {"Convolution2d": 4} | dict.fromkeys(
    (
        *("Addition", "Subtraction", "Multiplication", "Maximum", "Minimum", "Activation", "FullyConnected"),
        *("Reshape", "Transpose", "Concat", "Splitter", "Slice", "Comparison", "Quantize", "Dequantize"),
    ),
    2,
)
EVERYTHING = Palette(
    frozenset((op, dtype) for op in GRAPH_OPS for dtype in (FLOAT32, QASYMM_U8, QASYMM_S8, QSYMM_S8, SIGNED32)),
    frozenset(get_args(Feature)),
)
DRIVERS = ("npu", "gpu", "dsp")
FIGURES = (0.5, 0.25, 1.0, 2.0)
MODES = ("sync", "burst", "reuse", "async", "busy_burst", "foreign_burst")
FAULT_KINDS = ("error", "prepare", "vague", "overflowing", "greedy", "miscounted", "unrefined", "contradictory")


def scenarios(palette: Palette = EVERYTHING) -> st.SearchStrategy[Scenario]:
    """Scenarios of 1 to 40 operations in the main graph, in which every run has exactly one right answer."""
    return drawn(partial(build_scenario, palette)).map(lambda built: built.value)


def graphs(palette: Palette = EVERYTHING) -> st.SearchStrategy[Graph]:
    return scenarios(palette).map(lambda scenario: scenario.graph)


def build_scenario(palette: Palette, pick: Picker) -> Scenario:
    """The palette must hold Addition in Float32, which is the move of last resort."""
    size = pick.integer("operations", 1, MAX_OPERATIONS, SIZES)
    scope = Scope(Shared(pick, palette, _kinds(pick, palette), _traits(pick, palette)))
    graph = _main_graph(scope, size)
    runs = tuple(_run(scope, graph, index) for index in range(pick.integer("runs", 1, 3, (1, 1, 2, 2, 3))))
    if not palette.devices:
        return Scenario(graph, runs)
    preference = pick.one_of("preference", ("FAST_SINGLE_ANSWER", "LOW_POWER", "SUSTAINED_SPEED"))
    options = Options(preference, pick.chance("listed", 3), "token" if pick.chance("caching", 3) else None)
    faults = tuple(
        _fault(pick, f"fault{index}", graph, len(runs)) for index in range(pick.one_of("faults", (0, 1, 1, 2)))
    )
    return Scenario(graph, runs, _devices(pick, scope.shared.kinds, graph, options), options, faults)


def _kinds(pick: Picker, palette: Palette) -> list[Tensor]:
    offered = [kind for kind in QUANTIZATIONS if ("Addition", kind.dtype) in palette.ops]
    return [FLOAT, pick.one_of("quantization", offered)] if offered and pick.chance("quantized", 3) else [FLOAT]


def _traits(pick: Picker, palette: Palette) -> set[str]:
    """What this scenario may hold. Each is rare enough to leave scenarios in which the others act alone."""
    features = palette.features
    traits = {name for name in (IF, WHILE) if name in features and pick.chance(name, 2)}
    if "unknown-sizes" in features and pick.chance("unknown-sizes", 2):
        traits.add("unknown-sizes")
        traits |= {name for name in (COMPRESS, "unknown-rank") if name in features and pick.chance(name, 2)}
        traits |= {"hidden"} if pick.chance("hidden", 2) else set()
    if palette.devices and WHILE in traits and pick.chance("endless", 8):
        traits.add("endless")
    return traits | ({"loose-ends"} if pick.chance("loose-ends", 10) else set())


def _new_input(scope: Scope, like: Value | None) -> Value:
    shared = scope.shared
    if like is None:
        kind = scope.choose("kind", shared.kinds[::-1], (0, 0, len(shared.kinds) - 1))
        varies = "unknown-sizes" in shared.traits and scope.chance("varies", 3)
        rows, cols = scope.choose("rows", (2, 1, 3, 4)), scope.choose("cols", (2, 1, 3, 4))
        like = Value("", kind, rows, cols, DATA_LIMIT, "input" if varies else "")

    def feed(rng: random.Random, run: int) -> Tensor:
        return filled(like.kind, (like.rows + (run if like.varies else 0), like.cols), rng)

    return scope.keep(scope.fed(like.kind.shaped((0 if like.varies else like.rows, like.cols)), feed), like)


def _main_graph(scope: Scope, size: int) -> Graph:
    shared = scope.shared
    first = _new_input(scope, None)
    if shared.pick.chance("second_input"):
        _new_input(scope, first)
    extras = ((branch, IF, 3), (loop, WHILE, 4), (compress, COMPRESS, 6), (folded, "loose-ends", 3))
    moves = (*ANY_SHAPE, *(move for move, trait, weight in extras if trait in shared.traits for _ in range(weight)))
    for index in range(size):
        if len(scope.operations) >= size:
            break
        scope.place = f"op{index}"
        recent = scope.values[:-7:-1]
        x = scope.choose("x", recent, (0, 0, *range(len(recent))))
        move = scope.choose("move", moves if len(scope.operations) + LONGEST_MOVE <= MAX_OPERATIONS else KEEPING_SHAPE)
        if not (move(scope, x) or combine("Addition", scope, x)):
            copy(scope, x)
    if scope.operations[-1].graphs and len(scope.operations) < MAX_OPERATIONS and scope.chance("followed", 2):
        copy(scope, scope.values[-1])
    read = {name for operation in scope.operations for name in operation.inputs}
    written = [value.name for value in scope.values if value.name not in scope.inputs]
    outputs = [name for name in written if name not in read]
    if "loose-ends" in shared.traits and len(outputs) > 1 and shared.pick.chance("dead"):
        del outputs[0]
    if inner := [name for name in written if name in read]:
        shown = (shared.pick.one_of(f"shown{index}", inner) for index in range(shared.pick.one_of("shown", (0, 1, 2))))
        outputs += dict.fromkeys(shown)
    return scope.graph(outputs, shared.palette.devices and shared.pick.chance("relaxed", 4))


def _run(scope: Scope, graph: Graph, index: int) -> Run:
    shared, pick, place = scope.shared, scope.shared.pick, f"run{index}"
    rng = random.Random(f"{shared.seed}/{index}")
    inputs = {name: feed(rng, index) for name, feed in shared.feeds.items()}
    if not shared.palette.devices:
        return Run(inputs)
    rooms = {}
    unknown = [
        each for each in scope.values if each.name in graph.outputs and not is_known(graph.operands[each.name].shape)
    ]
    if unknown and pick.chance(f"{place}.tight", 3):
        y = pick.one_of(f"{place}.tight.output", unknown)
        elements = pick.one_of(f"{place}.tight.room", (1, y.rows * y.cols, max(y.rows * y.cols - 1, 1)))
        rooms[y.name] = byte_size(y.kind, (elements,))
    mode = pick.one_of(f"{place}.mode", MODES, (0,) * 6 + (1,) * 4 + (2,) * (8 if index else 1) + (3, 4, 5))
    if "endless" not in shared.traits:
        return Run(inputs, rooms, mode)
    return Run(inputs, rooms, mode, pick.one_of(f"{place}.loop_ms", (DEFAULT_LOOP_MS, 1000, 60_000)))


def _figures(pick: Picker, place: str, graph: Graph, kinds: list[Tensor]) -> dict[str, float]:
    usual = pick.one_of(place, FIGURES, (0, 0, 0, 1, 1, 2, 3))
    keys = [*(str(kind.dtype) for kind in kinds), *["relaxed"] * graph.relaxed]
    keys += [str(SIGNED32), IF, WHILE] if any(operation.graphs for operation in graph.operations) else []
    figures = dict.fromkeys(keys, usual)
    if len(keys) > 1:  # One type differs, so that a device may win only some operations.
        figures[pick.one_of(f"{place}.odd", keys)] = pick.one_of(f"{place}.odd.figure", (usual, *FIGURES, 8.0))
    return figures


def _devices(pick: Picker, kinds: list[Tensor], graph: Graph, options: Options) -> tuple[Device, ...]:
    count = pick.integer("drivers", 0, len(DRIVERS), (0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3))
    has_cpu = not options.listed or not count or not pick.chance("no_cpu", 3)
    # For each operation, a bit for each driver that lacks it. Without a CPU few may have all, or little would compile.
    masks = range(1 << count) if has_cpu else (*range((1 << count) - 1),) * 12 + ((1 << count) - 1,)
    patchy = count and pick.one_of("patchy_support", (False, True), (0, 1, 1, 1, 1, 1))
    rng = random.Random(pick.integer("support", 0, 4095))  # A draw for each would cost more than the devices do.
    lacking = {each.name: rng.choice(masks) for each in graph.walk() if patchy}
    devices = []
    for index, name in enumerate(DRIVERS[:count]):
        time, power = (_figures(pick, f"{name}.{what}", graph, kinds) for what in ("time", "power"))
        quirk = pick.one_of(f"{name}.quirk", ("", "old", "mute"), (0,) * 16 + (1,) * 3 + (2,))
        lacks = tuple(operation for operation, mask in lacking.items() if mask >> index & 1)
        devices.append(Device(name, False, lacks, quirk == "mute", time, power, quirk == "old"))
    if has_cpu:
        plain = [each.name for each in graph.operations if not each.graphs]
        vendor = (pick.one_of("vendor.operation", plain),) if plain and pick.chance("vendor", 16) else ()
        place = pick.one_of("cpu.place", range(count, -1, -1)) if options.listed else count
        devices.insert(place, Device("cpu", cpu=True, lacks=vendor))
    return tuple(devices)


def _fault(pick: Picker, place: str, graph: Graph, runs: int) -> Fault:
    kind = pick.one_of(f"{place}.kind", FAULT_KINDS, (0,) * 8 + (1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 7))
    # Most often in the main graph, where every operation is reached, and where control flow hands back to a device.
    results = {name for each in graph.walk() if each.graphs for name in each.outputs}
    seams = [each for each in graph.operations if not results.isdisjoint(each.inputs)]
    places = seams if seams and pick.chance(f"{place}.seam") else (*graph.operations * 2, *graph.walk())
    operation = pick.one_of(f"{place}.operation", places)
    on = pick.one_of(f"{place}.on", ("driver", "any", "cpu"), (0, 0, 0, 1, 1, 2))
    return Fault(kind, operation.name, pick.integer(f"{place}.run", 0, runs - 1), on)
