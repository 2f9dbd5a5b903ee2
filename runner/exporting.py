"""Turning findings and cases into folders that reproduce them with a runtime alone."""

import importlib
import inspect
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..conformance import golden
from ..conformance.bounds import Allowed
from ..conformance.brief import case_lines
from ..conformance.case import Case
from ..conformance.codec import case_from, encode
from ..conformance.errors import UsageError, unknown
from ..conformance.planner.interpreter import Unrunnable
from ..conformance.planner.referee import Oracle
from ..conformance.planner.scenario import Scenario
from ..conformance.planner.validity import scenario_from
from ..conformance.tensor import Tensor
from ..impl import Rejected, Unsupported
from ..impl.adapting import require_runnable
from ..impl.export import Exported
from ..reports import reproducer
from ..reports.reproducer import Attempt
from ..reports.results import Finding, Implementation, Report
from ..reports.storage import write_whole
from ..reports.text import headline, remarks
from .saved import Saved
from .sources import cases_in, prepared, reported, saved_findings, source_and_ids

RUNTIMES = ("litert", "onnxruntime", "openvino")
MAX_EXPORTS = 1000
# Why a script that runs a model and checks its results can't show these.
UNEXPORTABLE = {
    "false_accept": "it is a validator's verdict",
    "false_reject": "it is a validator's or an adapter's verdict",
    "declined": "it is an adapter's verdict",
    "unstable": "each of its results is right, and they only differ from run to run",
}


class Subject(NamedTuple):
    name: str  # Of its folder.
    case: Any  # A case, or a finding's case or scenario in its JSON form.
    notes: list[str]
    options: dict[str, str]  # Those that it was found with.
    finding: Finding | None = None


class Outcome(NamedTuple):
    folder: Path
    files: dict[str, bytes]
    refusal: str = ""


def export(
    runtime: str, source: str | None, ids: Sequence[str], options: dict[str, str], folder: Path, overwrite: bool
) -> list[Outcome]:
    """Nothing is written if a file is in the way, or if a finding that was asked for by id is refused."""
    if runtime not in RUNTIMES:
        raise unknown("runtime to export for", runtime, RUNTIMES)
    loaded, settings = prepared(runtime, source, {"options": options})
    loaded, ids = source_and_ids(loaded, ids)
    configured = {key: str(value) for key, value in settings.target.options.items()}
    if isinstance(loaded, str | Path):
        subjects = _of_cases(loaded, runtime)
    elif loaded:
        who = loaded.implementation
        subjects = (_of_finding(each, who.options if who.spec == runtime else {}) for each in reported(loaded, ids))
    else:
        saved = Saved(Report(implementation=Implementation(runtime, configured), contract=settings.contract))
        subjects = (_of_finding(each, _replay_options(each, runtime)) for each in saved_findings(saved, ids))
    if len(subjects := list(islice(subjects, MAX_EXPORTS + 1))) > MAX_EXPORTS:
        raise UsageError(f"one export takes at most {MAX_EXPORTS} findings or cases")
    importlib.import_module(f"..impl.{runtime}.adapter", __package__)  # It says what to install.
    exported = importlib.import_module(f"..impl.{runtime}.export", __package__).exported
    outcomes = []
    for subject, name in zip(subjects, _folder_names(subjects), strict=True):
        try:
            files = _files(runtime, exported, subject, configured | subject.options | options)
            outcomes.append(Outcome(folder / name, files))
        except (Rejected, Unsupported, Unrunnable) as refusal:
            outcomes.append(Outcome(folder / name, {}, f"{name} can't be exported: {refusal}"))
    refusals = [each.refusal for each in outcomes if each.refusal]
    if refusals and (ids or len(refusals) == len(outcomes)):
        raise UsageError("\n".join(refusals))
    _write(outcomes, overwrite)
    return outcomes


def _of_cases(path: str | Path, runtime: str) -> Iterator[Subject]:
    """A case's `meta` may name the `runtime` and `options` that it fails with, and say `what` goes wrong."""
    stem = Path(path).name.partition(".")[0]
    for line, case in cases_in(path):
        meta = case.meta if isinstance(case.meta, dict) else {}
        found = meta.get("options") if meta.get("runtime") == runtime else None
        options = {key: str(value) for key, value in found.items()} if isinstance(found, dict) else {}
        notes = [f"{case.op}: {meta['what']}" if "what" in meta else case.op, *case_lines(case.without_answers())]
        yield Subject(stem if line == 1 else f"{stem}-{line}", case, notes, options)


def _of_finding(finding: Finding, options: dict[str, str]) -> Subject:
    notes = [headline(finding), finding.message, *remarks(finding), *finding.lines]
    return Subject(f"{finding.op}-{finding.id}", finding.case, notes, options, finding)


def _replay_options(finding: Finding, runtime: str) -> dict[str, str]:
    """A saved finding keeps its run's options in its replay command."""
    words = []
    with suppress(ValueError):
        words = shlex.split(finding.replay)
    if words[:3] != ["nnconform", "replay", runtime]:
        return {}
    pairs = (word.partition("=") for flag, word in pairwise(words) if flag == "--option")
    return {key: value for key, _, value in pairs}


def _folder_names(subjects: list[Subject]) -> list[str]:
    """Plain and distinct, whatever a report calls its findings and wherever letter case doesn't count."""
    names: dict[str, str] = {}
    for subject in subjects:
        name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", subject.name)[:100].lstrip("-") or "case"
        copies = 1
        while name.lower() in names:
            name = f"{stem}-{(copies := copies + 1)}"
        names[name.lower()] = name
    return list(names.values())


def _files(
    runtime: str, exported: Callable[..., Exported], subject: Subject, options: dict[str, str]
) -> dict[str, bytes]:
    known = list(inspect.signature(exported).parameters)[2:]
    if strange := [key for key in options if key not in known]:
        raise unknown(f"{runtime} option", strange[0], known)
    case, finding = _read(subject), subject.finding
    variant = (finding.rule or "").partition("@")[2] if finding else ""
    if isinstance(case, Scenario):
        graph, truths = case.graph, Oracle(case).truths
        model, attempts = exported(graph, variant, **options), []
        for run, truth in zip(case.runs, truths, strict=True):
            outputs = [truth.values[name] for name in graph.outputs]
            attempts.append(Attempt([run.inputs[name] for name in graph.inputs], outputs, [*map(_exactly, outputs)]))
    else:
        require_runnable(case)
        model = exported(case, variant, **options)
        answers = golden.compute(case, model.accuracy, np.float64)
        outputs = [y.holding(answer) for y, answer in zip(case.outputs, answers, strict=True)]
        attempts = [Attempt(case.inputs, outputs, golden.allowed(case, model.accuracy))]
    facts = model.settings | {"file": model.file, "version": model.version}
    return {model.file: model.content} | reproducer.files(runtime, subject.notes, attempts, facts)


def _read(subject: Subject) -> Case | Scenario:
    if not (finding := subject.finding):
        return subject.case
    if finding.kind in UNEXPORTABLE or finding.suite == "validate":
        raise Unsupported(UNEXPORTABLE.get(finding.kind, UNEXPORTABLE["false_accept"]))
    try:
        case = (scenario_from if finding.suite == "plan" else case_from)(encode(subject.case))
    except UsageError as error:
        raise Rejected(str(error)) from None
    if isinstance(case, Scenario) and case.devices:
        raise Unsupported("it needs the plan suite's simulated devices")
    return case


def _exactly(y: Tensor) -> Allowed:
    return Allowed(y.stored, y.stored, y.stored)


def _write(outcomes: list[Outcome], overwrite: bool) -> None:
    files = {each.folder / name: content for each in outcomes for name, content in each.files.items()}
    if not overwrite and (taken := next(filter(os.path.lexists, files), None)):
        raise UsageError(f"{taken} exists. Choose another folder with --to, or replace it with --force.")
    for path, content in files.items():
        write_whole(path, content)
