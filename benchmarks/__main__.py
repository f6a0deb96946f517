"""python -m benchmarks [SUITE ...]"""

import argparse
import sys
from pathlib import Path
from time import perf_counter

from benchmarks import machine, report
from benchmarks.results import Results
from benchmarks.suites import AVX2_MEAN_TARGETS, MEAN_TARGETS, SUITES


def main():
    options = _parse_arguments()
    if options.avx2:
        machine.hold_to_avx2()
    results = Results(options.shrink, options.reuse, options.avx2)
    described, has_faults = machine.describe(), False
    mean_targets = MEAN_TARGETS | ({} if machine.uses_avx512() else AVX2_MEAN_TARGETS)
    print(*described.values(), sep="\n")
    if options.shrink > 1:
        print(f"Sizes are 1/{options.shrink} of those named: these figures only test the benchmark.")
    for suite in options.suites:
        start, rows = perf_counter(), []
        for case in SUITES[suite](options):
            if options.only.lower() in case.name.lower():
                measured = case.run(results.rival_times)
                print(*map(report.progress_line, measured), sep="\n", flush=True)
                rows += measured
                results.save(suite, rows, described)
        if rows:
            mean_target = mean_targets.get(suite)
            print(report.suite_text(suite, rows, mean_target, results.rival_times.has_reused))
            print(f"{suite} took {perf_counter() - start:.0f} s\n", flush=True)
        else:
            print(f"{suite} has no cases with these --only and --data options")
        has_faults |= any(row.fault for row in rows)
    print(f"Results: {results.path}")
    if options.chart:
        from benchmarks.chart import draw

        draw(results, options.chart)
    return int(has_faults)


def _parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time nearfit against its peers.")
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"all, or any of: {', '.join(SUITES)} (default: headline, catboost)",
    )
    add("--only", default="", metavar="SUBSTRING", help="run the cases with this in their name")
    add("--data", nargs="+", action="extend", default=[], type=Path, metavar="FOLDER", help="real tables")
    add("--avx2", action="store_true", help="hold nearfit and its peers to AVX2")
    add("--reuse", action="store_true", help="take the peers' times from the results file; for tuning only")
    add("--chart", type=Path, metavar="FILE", help="draw the results file; without a suite, run nothing")
    add("--shrink", type=int, default=1, metavar="N", help="divide all sizes by N, to test the benchmark")
    options = parser.parse_args()
    if unknown := set(options.suites) - {"all", *SUITES}:
        parser.error(f"no suite is called {min(unknown)}. Choose from: all, {', '.join(SUITES)}")
    if missing := [folder for folder in options.data if not folder.is_dir()]:
        parser.error(f"{missing[0]} is not a folder")
    if options.shrink < 1:
        parser.error("--shrink must be 1 or more")
    options.data = [folder.resolve() for folder in options.data]
    if "all" in options.suites:
        options.suites = list(SUITES)
    elif not options.suites and not options.chart:
        options.suites = ["headline", "catboost"]
    return options


if __name__ == "__main__":
    sys.exit(main())
