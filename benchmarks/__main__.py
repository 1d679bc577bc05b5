"""Print the benchmark table, in Markdown."""

from __future__ import annotations

import argparse

from benchmarks import commands, features, gaps, gpu, jobs, resources, shapes
from benchmarks.harness import Race, line

SUITES = {
    name: suite
    for module in (jobs, shapes, gaps, features, commands, resources, gpu)
    for name, suite in module.SUITES.items()
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", help="run only the jobs whose name has this text")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")

    print(line(["Job", "Beside", "rankmap", "Peer", "Ratio", "Target"]))
    print(line(["---"] * 2 + ["--:"] * 4))
    missed = 0
    for name in options.suites or SUITES:
        for entry in SUITES[name]():
            if options.only in entry.job:
                row = entry.run() if isinstance(entry, Race) else entry
                print(line([*row[:5], row.target + ("" if row.met else " **missed**")]), flush=True)
                missed += not row.met
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
