"""Print the benchmark tables, in Markdown. Each run of a table is a fresh process."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from contextlib import redirect_stdout

from benchmarks.harness import Race, Row, line

TABLES = {
    "jobs": ("The headline jobs", [str(number) for number in range(1, 18)]),
    "shapes": ("Other shapes and types", ["small", "tall", "square", "wide", "types"]),
    "gaps": ("Missing values", ["filling"]),
    "features": ("Operators, networks and files", ["operators", "nets", "readers", "models"]),
    "commands": ("The command line", ["start_to_exit"]),
    "resources": ("Memory and scale", ["memory", "scaling"]),
    "gpu": ("On a GPU", ["cuda"]),
    "local": ("Local maps", ["local_maps"]),
}
"""For each module, the title of its table and the keys of its ``SUITES``."""
_ON_REQUEST = ("gpu", "local")
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
"""Where these are set, OpenBLAS does not pick the fastest kernel for the processor."""


def _measure(table: str, suites: list[str], only: str) -> None:
    """Print each row as a line of JSON. A job that fails does not stop the others."""
    rows, known = sys.stdout, importlib.import_module(f"benchmarks.{table}").SUITES
    with redirect_stdout(sys.stderr):
        for suite in suites:
            start = time.perf_counter()
            for entry in known[suite]():
                if only in entry.job:
                    print(json.dumps(_finished(entry)), file=rows, flush=True)
            print(f"{table}: {suite} took {time.perf_counter() - start:.0f} s")


def _finished(entry: Race | Row) -> Row:
    if isinstance(entry, Row):
        return entry
    try:
        return entry.run()
    except (AssertionError, MemoryError) as error:
        traceback.print_exc()
        return Row(entry.job, entry.peer_name, "", "", f"failed: {error}", "", met=False)


def _print_table(table: str, suites: list[str], runs: int, only: str) -> bool:
    """Print each job's run of median ratio, and say whether all ran and met their targets."""
    command = [sys.executable, "-m", "benchmarks", "--worker", table, f"--only={only}", *suites]
    environment = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
    found, is_whole = defaultdict(list), True
    for _ in range(runs):
        run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
        is_whole &= not run.returncode
        for place, text in enumerate(run.stdout.splitlines()):
            found[place].append(Row(*json.loads(text)))
    rows = [
        sorted(each, key=lambda row: row.score)[(len(each) - 1) // 2] for each in found.values()
    ]
    print(f"## {TABLES[table][0]}\n")
    print(line(["Job", "Beside", "rankmap", "Peer", "Ratio", "Target"]))
    print(line(["---"] * 2 + ["--:"] * 4))
    print(*rows, "", sep="\n", flush=True)
    return is_whole and all(row.met for row in rows)


def main() -> int:
    names = [name for table, (_, suites) in TABLES.items() for name in (table, *suites)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"some of {', '.join(names)}; by default all but {' and '.join(_ON_REQUEST)}",
    )
    parser.add_argument("--runs", type=int, help="by default 3 for the headline jobs, and else 1")
    parser.add_argument("--only", default="", help="run only the jobs whose name has this text")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no table or suite {', '.join(unknown)}")
    if options.worker:
        _measure(options.worker, options.names, options.only)
        return 0

    wanted, is_met = options.names or TABLES.keys() - _ON_REQUEST, True
    for table, (_, suites) in TABLES.items():
        if chosen := [suite for suite in suites if table in wanted or suite in wanted]:
            runs = options.runs or (3 if table == "jobs" else 1)
            is_met &= _print_table(table, chosen, runs, options.only)
    return not is_met


if __name__ == "__main__":
    raise SystemExit(main())
