"""Reading cases: as users save them, and whatever else they may hand us."""

import codecs
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import damaged

from nnconform.conformance import UsageError, case_from, encode, read_cases
from nnconform.runner import check
from nnconform.strategies import invalid_cases, valid_cases

TENSOR = {"shape": [2], "dtype": "Float32", "data": [1, "-inf"]}
CASE = {"op": "Softmax", "inputs": [TENSOR], "outputs": [{"shape": [2], "dtype": "Float32"}], "params": {"beta": 0.1}}
LINE = json.dumps(CASE).encode()


@pytest.mark.parametrize(
    ("name", "data", "lines"),
    [
        ("a.jsonl", LINE + b"\n" + LINE, [1, 2]),
        ("A.JSONL", codecs.BOM_UTF8 + LINE + b"\r\n\r\n  \r\n" + LINE + b"\r\n", [1, 4]),
        ("a.jsonl.GZ", gzip.compress(codecs.BOM_UTF8 + LINE + b"\n"), [1]),
        ("a.json", json.dumps(CASE, indent=2).encode(), [1]),
        ("a.JSON", codecs.BOM_UTF8 + b"[\r\n" + LINE + b",\r\n\r\n" + LINE + b"]", [2, 4]),
    ],
)
def test_files_read_alike_however_they_were_saved(tmp_path, name, data, lines):
    (tmp_path / name).write_bytes(data)
    assert list(read_cases(tmp_path / name)) == [(line, case_from(CASE)) for line in lines]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"op": "SoftMax"}, "unknown op 'SoftMax'. Did you mean 'Softmax'"),
        ({"params": {"axes": 1}}, "param 'axes'. Did you mean 'axis'"),
        ({"params": {"axis": 1.5}}, r"Expected `int`, got `float` - at `\$.params.axis`"),
        ({"input": []}, "field 'input'. Did you mean 'inputs'"),
        ({"constants": {"weight": TENSOR}}, "unknown Softmax constant 'weight'"),
        ({"op": "Activation", "params": {"function": "relu"}}, "Did you mean 'ReLu'"),
        ({"inputs": [TENSOR | {"dtype": "float32"}]}, r"inputs\[0\].dtype.*Did you mean 'Float32'"),
        ({"inputs": [TENSOR | {"scale": [1]}]}, "Did you mean 'scales'"),
        ({"inputs": [TENSOR | {"shape": [3]}]}, "needs 3 values of data, not 2"),
        ({"inputs": [TENSOR | {"shape": [1] * 6}]}, "length <= 5"),
        ({"inputs": [TENSOR | {"data": "AAAA"}]}, "needs 8 bytes of data, not 3"),
        ({"inputs": [TENSOR | {"dtype": "QAsymmU8", "data": [1, 256]}]}, r"data\[1\].* is 256"),
    ],
)
def test_a_bad_case_is_named_with_its_line(tmp_path, change, words):
    (path := tmp_path / "cases.jsonl").write_bytes(LINE + b"\n" + json.dumps(CASE | change).encode())
    with pytest.raises(UsageError, match=f"cases.jsonl, line 2: .*{words}"):
        list(read_cases(path))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.jsonl", LINE[:-9], "line 1: .*truncated"),
        ("a.jsonl", LINE.decode().encode("utf-16"), "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(LINE)[:-9], "ended before"),
        ("a.jsonl.gz", LINE, "Not a gzipped file"),
        ("a.json", b'{"op": "Abs", "meta": ' + b"[" * 2_000_000, "nested too deeply"),
        ("a.json", b'[\n{"op": "Abs"},\n{"op": Abs}]', "line 3: JSON is malformed"),
        ("a.json", b'{"op": "Abs",\n\n"inputs": [,]}', "line 3: JSON is malformed"),
        ("a.jsonl", LINE.replace(b'"-inf"', b"-Infinity"), 'write "nan" or "inf"'),
        ("a.jsonl", LINE.replace(b'"-inf"', b"NaN"), 'write "nan" or "inf"'),
        ("a.jsonl", b"\n", "holds no case"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=words):
        list(check(tmp_path / name))


@given(valid_cases(data=True, non_finite=True) | invalid_cases())
def test_a_case_survives_json(case):
    assert encode(case_from(encode(case))) == encode(case)


@settings(max_examples=400)
@given(valid_cases(data=True, max_elements=200), st.data())
def test_a_damaged_case_gets_a_verdict_or_a_clear_error(case, data):
    record = json.loads(encode(case.with_outputs([y.holding([0] * y.size) for y in case.outputs])))
    try:
        (result,) = check([case_from(json.dumps(data.draw(damaged(record))))])
    except UsageError as error:
        assert str(error)
    else:
        assert result.verdict in ("accept", "reject", "undefined") and result.explanation()
