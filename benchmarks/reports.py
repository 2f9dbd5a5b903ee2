"""The size and CPU time of each format, for a report of a million cases: `python benchmarks/reports.py RUN.json`."""

import sys
import time

import msgspec

from nnconform.reports import csv, html, junit, markdown, storage, terminal
from nnconform.reports.merging import merge

# The run stands for as many seeds as it takes. Further seeds would add to the counts, and seldom to the findings.
run = storage.load(sys.argv[1])
report = merge([msgspec.structs.replace(run, seeds=[seed]) for seed in range(-(-1_000_000 // run.totals.cases))])
print(f"{report.totals.cases:,} cases, {len(report.findings)} findings, {len(msgspec.json.encode(report)):,} bytes")
for writer in (terminal, markdown, junit, csv, html):
    started = time.process_time()
    size = len(writer.render(report).encode())
    print(f"{writer.__name__:28} {size:>9,} bytes {time.process_time() - started:6.2f} s")
