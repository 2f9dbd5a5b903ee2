"""The importers: they invert the lowerings, agree with the runtimes on whole models, and refuse bad files."""

import os
import resource
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nnconform.conformance import OPERATORS, Accuracy, Case, Tensor, UsageError, allowed, compute
from nnconform.conformance.compare import compare
from nnconform.conformance.contracts import ill_formed
from nnconform.conformance.dtypes import FLOAT32, QASYMM_S8, QASYMM_U8
from nnconform.impl import Unsupported, models
from nnconform.impl.models import read_model
from nnconform.impl.models.model import MAX_BYTES
from nnconform.strategies.ops import STRATEGIES
from nnconform.strategies.sampling import Bases, generator
from nnconform.strategies.siblings import bounded

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

from onnx import helper, numpy_helper  # noqa: E402

from nnconform.impl import tflite  # noqa: E402
from nnconform.impl.models import onnx_file, tflite_file  # noqa: E402, F401 (Loaded once, not by every child.)
from nnconform.impl.onnx import lowering  # noqa: E402
from nnconform.impl.tflite.schema import Fused, Padding  # noqa: E402

SAMPLES = int(os.environ.get("NNCONFORM_SAMPLES", "8"))
# What the lowerings compose some ops from, and no case can express.
FOREIGN = {
    ".tflite": {"LOG", "SELECT_V2", "CAST"},
    ".onnx": {"Cast", "Expand", "LayerNormalization", "LpPool", "Pow", "Round", "Where"},
}
# Moves that the formats allow and Arm NN doesn't. The golden kernels do them all the same.
BEYOND_THE_CONTRACT = {("Reshape", "input0.dtype"), ("Slice", "input0.max_rank")}
# Every lowering of these has a foreign operator.
NEVER_WHOLE = {".tflite": {"FakeQuantization"}, ".onnx": {"DetectionPostProcess", "FakeQuantization"}}


def example(op, index, dtypes=None):
    base = Bases(op, dtypes or OPERATORS[op].dtypes).sample(1, index)
    case = STRATEGIES[op].data(base.value, generator(1, op, index), "uniform")
    return bounded(case, Accuracy(), zoom=1 if base.picker.fits_outputs else None).case


def lowered(case, suffix):
    if suffix == ".tflite":
        return tflite.model_of(case).serialized()
    model = lowering.Model(case)
    if case.op == "Fill":  # Its shape is in its input's data.
        for size, value in zip(
            model.graph.proto.output[0].type.tensor_type.shape.dim, case.outputs[0].shape, strict=True
        ):
            size.dim_value = value
    return model.serialized()


def read(folder, content, suffix, **sizes):
    (path := folder / f"model{suffix}").write_bytes(content)
    return read_model(path, sizes)


def evaluated(model, inputs):
    """The golden kernels' result for each value of the model."""
    values = dict(zip(model.inputs, inputs, strict=True))
    for layer in model.layers:
        case = layer.case
        broken = ill_formed(case)
        assert not broken or (case.op, broken[0].name) in BEYOND_THE_CONTRACT, (case.without_data(), broken[1])
        fed = tuple(
            x if x.data is not None else x.holding(values[name])
            for name, x in zip(layer.reads, case.inputs, strict=True)
        )
        values |= zip(layer.writes, compute(Case(case.op, fed, case.outputs, case.constants, case.params)), strict=True)
    return values


def round_trip(case, suffix, folder):
    """Returns what kept the chain of cases from being run, if anything did."""
    model = read(folder, lowered(case, suffix), suffix)
    names = model.outputs
    if case.op == "DetectionPostProcess" and (own := [each for each in model.layers if each.case.op == case.op]):
        model.layers, model.left_out = model.layers[: model.layers.index(own[0]) + 1], []
        names = own[0].writes
    if case.op == "Fill":  # ONNX takes its sizes in 64 bits.
        model.inputs, model.left_out = model.layers[0].reads, []
    if model.left_out:
        return {label.rpartition("(")[2][:-1] for label, _ in model.left_out}
    values = evaluated(model, [x.stored for x in case.inputs])
    if case.op == "Lstm" and suffix == ".tflite":  # The scratch buffer is no output of the operator.
        names = [next(each for each in model.layers if each.case.op == "Lstm").writes[0], *names[1:]]
    results = [y.holding(values[name]) for name, y in zip(names, case.outputs, strict=True)]
    mismatch = compare(results, allowed(case, Accuracy(accumulator="Float16")), case.outputs).mismatch
    assert not mismatch, (mismatch.message, case.without_data(), [each.case.without_data() for each in model.layers])
    return set()


@pytest.mark.parametrize(
    ("suffix", "op"), [*((".tflite", op) for op in tflite.LOWERINGS), *((".onnx", op) for op in lowering.EMITTERS)]
)
def test_an_imported_lowering_gives_the_same_results(suffix, op, tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "read_model", models._read)  # A child for each would take most of the time.
    whole, obstacles = 0, Counter()
    for index in range(SAMPLES):
        with suppress(Unsupported):
            case = example(op, index)
            if not all(tensor.size for tensor in case.tensors):
                continue  # Only NNAPI has empty tensors, and its op comes back as Arm NN's.
            found = round_trip(case, suffix, tmp_path)
            whole += not found
            obstacles.update(found)
    assert whole or op in NEVER_WHOLE[suffix], obstacles
    assert op in NEVER_WHOLE[suffix] or not obstacles.keys() - FOREIGN[suffix], obstacles


def graph_of(nodes, shape, opset=13, element=onnx.TensorProto.FLOAT, **constants):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", element, shape)],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def one(op, opset=13, shape=(1, 4, 7, 6), operands=(), **attributes):
    constants = {f"c{index}": each for index, each in enumerate(operands) if each is not None}
    inputs = ["" if each is None else f"c{index}" for index, each in enumerate(operands)]
    return graph_of([helper.make_node(op, ["x", *inputs], ["y"], **attributes)], shape, opset, **constants)


SCALES = np.float32([1, 1, 2, 2])
FLATTENING = [
    helper.make_node("Shape", ["x"], ["shape"]),
    helper.make_node("Gather", ["shape", "first"], ["batch"]),
    helper.make_node("Concat", ["batch", "rest"], ["target"], axis=0),
    helper.make_node("Reshape", ["x", "target"], ["y"]),
]
# Forms that exporters write and the lowering doesn't.
EXPORTED = {
    **{
        f"{op} {scheme}": one(op, operands=operands, auto_pad=scheme, strides=[2, 1], kernel_shape=[2, 4])
        for scheme in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for op, operands in {"Conv": [noise(3, 4, 2, 4)], "ConvTranspose": [noise(4, 3, 2, 4)], "MaxPool": []}.items()
    },
    "ConvTranspose shape": one("ConvTranspose", operands=[noise(4, 3, 3, 3)], strides=[2, 2], output_shape=[14, 12]),
    "Conv 1d": one("Conv", shape=(2, 4, 9), operands=[noise(8, 1, 3), noise(8)], group=4, pads=[2, 0], dilations=[2]),
    "old Softmax": one("Softmax", 9, axis=2),
    "old Clip": one("Clip", 9, min=-0.5),
    "old Pad": one("Pad", 9, pads=[0, 0, 1, 2, 0, 1, 0, 3], value=1.5),
    "old Slice": one("Slice", 9, starts=[1, -4], ends=[100, -1], axes=[1, 3]),
    "old ReduceMean": one("ReduceMean", 11, axes=[-1, 2], keepdims=0),
    "Upsample": one("Upsample", 9, operands=[SCALES], mode="linear"),
    "Resize": one("Resize", operands=[None, SCALES]),
    "Sum": one("Sum", operands=[noise(6), noise(4, 1, 1)]),
    "MatMul": one("MatMul", operands=[noise(6, 5)]),
    "Gather": one("Gather", operands=[np.int64(-2)], axis=2),
    "LRN": one("LRN", size=3, alpha=0.5),
    "LpNormalization": one("LpNormalization", axis=2),
    "computed shape": graph_of(FLATTENING, (2, 3, 4), first=[0], rest=[-1]),
}


@pytest.mark.parametrize("name", EXPORTED)
def test_the_cases_of_an_exported_form_agree_with_onnx_runtime(name, tmp_path):
    content = EXPORTED[name].SerializeToString()
    model, session = read(tmp_path, content, ".onnx"), ort.InferenceSession(content)
    assert not model.left_out
    x = noise(*session.get_inputs()[0].shape)
    (expected,) = session.run(None, {"x": x})
    np.testing.assert_allclose(evaluated(model, [x])["y"].ravel(), expected.ravel(), rtol=1e-4, atol=1e-5)


def fused_model(dtype, activation, unknown_axes=()):
    """A convolution with SAME padding and a fused activation, and an operator that no case expresses."""
    model = tflite.Model()
    graph, case = model.main, example("Convolution2d", 0, (dtype,))
    x, y = case.inputs[0].shaped((1, 6, 7, 2)), case.outputs[0].shaped((1, 3, 4, 3))
    weight = Tensor((3, 3, 2, 2), dtype, x.scales, 3 * (dtype is QASYMM_U8))
    weight = weight.holding(np.maximum(noise(3, 3, 2, 2) * 2, -3) + weight.offset)
    bias = graph.constant(x.shaped((3,)).holding(noise(3))) if dtype is FLOAT32 else graph.integers([5, -9, 0])
    options = {"padding": Padding.SAME, "strideH": 2, "strideW": 2, "fusedActivationFunction": activation}
    result = graph.apply("CONV_2D", [graph.input(x, unknown_axes), graph.constant(weight), bias], y, **options)
    graph.outputs = [result, graph.apply("ZEROS_LIKE", [result])] if dtype is FLOAT32 else [result]
    return model.serialized()


@pytest.mark.parametrize("activation", [Fused.RELU, Fused.RELU6, Fused.RELU_N1_TO_1])
def test_a_fused_activation_and_a_symbolic_size_agree_with_litert(activation, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    content = fused_model(FLOAT32, activation, unknown_axes=[1])
    assert read(tmp_path, content, ".tflite").sizes == {"1:1": 6}
    model, x = read(tmp_path, content, ".tflite", **{"1:1": 9}), noise(1, 9, 7, 2)
    assert [each.case.op for each in model.layers] == ["Convolution2d", "Activation"]
    assert model.left_out == [("operator 1 (ZEROS_LIKE)", "it is outside the operator set")]
    interpreter = Interpreter(model_content=content)
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(evaluated(model, [x])[model.outputs[0]], expected, atol=1e-4)


def test_symbolic_sizes_have_a_default_and_can_be_chosen(tmp_path):
    content = one("Relu", shape=("batch", None, 3)).SerializeToString()
    assert read(tmp_path, content, ".onnx").layers[0].case.inputs[0].shape == (1, 1, 3)
    assert read(tmp_path, content, ".onnx", batch=4, **{"x:1": 2}).layers[0].case.outputs[0].shape == (4, 2, 3)
    with pytest.raises(UsageError, match="Did you mean 'batch'"):
        read(tmp_path, content, ".onnx", bach=4)


def external(location):
    model = one("Add", shape=(4,), operands=[np.float32([1, 2, 3, 4])])
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return model.SerializeToString()


def test_external_data_is_read_only_from_the_folder_of_the_model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    weights = np.float32([1, 2, 3, 4]).tobytes()
    for path in (tmp_path / "outside.bin", folder / "inside.bin"):
        path.write_bytes(weights)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "short.bin").write_bytes(weights[:-1])
    assert read(folder, external("inside.bin"), ".onnx").layers[0].case.inputs[1].data == weights
    assert read(folder, external("absent.bin"), ".onnx").layers[0].case.inputs[1].data is None
    for location in ("../outside.bin", str(tmp_path / "outside.bin"), "link.bin"):
        with pytest.raises(UsageError, match="outside the model's folder"):
            read(folder, external(location), ".onnx")
    with pytest.raises(UsageError, match="truncated"):
        read(folder, external("short.bin"), ".onnx")


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_bad_files_are_refused(suffix, tmp_path):
    case = example("Convolution2d", 3)
    content, other = lowered(case, suffix), lowered(case, {".onnx": ".tflite", ".tflite": ".onnx"}[suffix])
    cuts = [content[: len(content) * tenth // 10] for tenth in range(10)]
    for bad in (*cuts, other, b'{"op": "Abs"}\n', b"\x89PNG\r\n\x1a\n" + bytes(100)):
        with pytest.raises(UsageError, match=rf"model\{suffix}: it is (truncated|not a)"):
            read(tmp_path, bad, suffix)
    huge = example("Abs", 0).map(lambda x: x.shaped((2**20, 2**20)))
    with pytest.raises(UsageError, match="at most 2,147,483,647 elements"):
        content = tflite.model_of(huge).serialized() if suffix == ".tflite" else None
        read(tmp_path, content or one("Abs", shape=huge.inputs[0].shape).SerializeToString(), suffix)
    os.truncate(path := tmp_path / f"model{suffix}", MAX_BYTES + 1)
    with pytest.raises(UsageError, match="over the limit of 1024 MB"):
        read_model(path)
    with pytest.raises(UsageError, match="No such file"):
        read_model(tmp_path / f"absent{suffix}")


FUZZED = ("Convolution2d", "DetectionPostProcess", "Lstm", "Pad", "Pooling2d", "Rank", "Splitter", "StridedSlice")
PATCHES = st.sampled_from([b"\0", b"\xff" * 4, b"\x7f"]) | st.binary(min_size=1, max_size=2)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_a_damaged_file_gives_a_model_or_a_refusal_in_bounded_memory(suffix, tmp_path):
    originals = [lowered(example(op, 0), suffix) for op in FUZZED]
    originals += [lowered(example("DepthwiseConvolution2d", 0, (QASYMM_S8,)), suffix)]

    @settings(max_examples=6 * SAMPLES, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from(range(len(originals))),
        st.lists(PATCHES, min_size=1, max_size=3),
        st.randoms(use_true_random=True),
    )
    def check(index, patches, rng):
        content = bytearray(originals[index])
        for patch in patches:
            at = rng.randrange(len(content))
            content[at : at + len(patch)] = patch
        try:
            model = read(tmp_path, bytes(content), suffix)
        except UsageError as error:
            assert "crashed" not in str(error) and "takes over" not in str(error)
        else:
            for layer in model.layers:
                ill_formed(layer.case)

    def peak_kb(who):
        return resource.getrusage(who).ru_maxrss

    before = peak_kb(resource.RUSAGE_CHILDREN)
    check()
    assert peak_kb(resource.RUSAGE_CHILDREN) <= max(before, peak_kb(resource.RUSAGE_SELF) + 300_000)
