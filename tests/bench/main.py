"""Measures drainq beside its peers, checks every result, and prints medians, ranges and ratios.

Exits 1 if a result was wrong or, at full size, a "must reach" was missed.
"""

import argparse
import itertools
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from bench import machine, report
from bench.process import TrialError
from bench.results import PRECISION, Measured, Results
from bench.rig import PROJECT, Figures, Rig
from bench.rows import ROWS, Figure, Row, Trial
from bench.workload import QUICK, Sizes

SAVED = PROJECT / "build" / "bench"
MAX_RUNS = 9  # The fewest whose interval can leave out the best run and the worst.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="rows:\n"
        + "\n".join(f"{'*' if row.headline else ' '} {row.name:28}{row.title}" for row in ROWS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name or its start (default: all)")
    add("--runs", type=int, metavar="N", help="how often to measure each (default: 3)")
    add(
        "--max-runs",
        type=int,
        metavar="N",
        help=f"a row marked * goes on until its ratio is known within {PRECISION:.0%}%,"
        f" or for this many runs (default: {MAX_RUNS})",
    )
    add("--quick", action="store_true", help="one run at tiny sizes, to see that all works")
    add("--bin", type=Path, metavar="DIR", help="use these programs, and build nothing")
    add("--data", type=Path, metavar="DIR", default="/var/tmp", help="on the disk to measure")
    add(
        "--publish",
        type=Path,
        nargs="*",
        metavar="FILE",
        help="measure nothing: put saved results (default: the newest) into docs/performance.md;"
        " a later FILE's rows replace an earlier one's",
    )
    arguments = parser.parse_args()
    for name in arguments.rows:
        if not any(row.name.startswith(name) for row in ROWS):
            parser.error(f"no row is called {name}; --help lists them")
    if arguments.runs is None:
        arguments.runs = 1 if arguments.quick else 3
    if arguments.max_runs is None:
        arguments.max_runs = 1 if arguments.quick else MAX_RUNS
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    if not arguments.data.is_dir() or machine.file_system(arguments.data) == "tmpfs":
        parser.error(f"--data must be a directory on a real disk, and {arguments.data} is not")
    return arguments


def prepare(*command: str | Path) -> None:
    if subprocess.run(command, cwd=PROJECT, stdout=sys.stderr, check=False).returncode != 0:
        raise SystemExit(f"{command[0]} failed")


def build() -> Path:
    prepare("scripts/packages", "build")
    prepare("cmake", "--preset", "release", "--log-level=WARNING", "-DDRAINQ_BUILD_BENCH=ON")
    cores = str(len(os.sched_getaffinity(0)))
    prepare("cmake", "--build", "--preset", "release", "-j", cores, "--target", "drainq_bench")
    return PROJECT / "build" / "release" / "bin"


def paired(row: Row, samples: Mapping[Trial, list[Figures]]) -> Measured:
    """From the runs that had all the row's trials. Those are the first, since none is resumed."""
    runs = range(min(len(samples[trial]) for trial in row.trials))

    def values(figure: Figure | None) -> list[float]:
        if not figure:
            return []
        return [max(samples[trial][run][figure.key] for trial in figure.trials) for run in runs]

    return Measured(row, values(row.figure), values(row.baseline))


def measure(rig: Rig, rows: list[Row], runs: int, max_runs: int) -> list[Measured]:
    """Each run takes the trials in turn, so that a slow spell of the machine hits them all.

    A trial that goes wrong once takes its rows out of the results.
    """
    samples: dict[Trial, list[Figures]] = defaultdict(list)

    def needs(row: Row, run: int) -> bool:
        if run <= runs:
            return True
        return row.headline and run <= max_runs and not paired(row, samples).is_precise

    for run in itertools.count(1):
        trials = dict.fromkeys(trial for row in rows if needs(row, run) for trial in row.trials)
        if not trials:
            break
        for trial in trials:
            started = time.monotonic()
            try:
                with rig.trial():
                    figures = trial(rig)
                samples[trial].append(figures)
                outcome = ", ".join(f"{key} {report.number(figures[key])}" for key in figures)
            except (TrialError, OSError) as error:
                rows = [row for row in rows if trial not in row.trials]
                outcome = f"FAILED: {error}"
            name = f"{trial.__module__.rpartition('.')[2]}.{trial.__name__}"
            elapsed = time.monotonic() - started
            print(f"[run {run}] {name:36}{elapsed:5.1f} s  {outcome}", file=sys.stderr)
    return [paired(row, samples) for row in rows]


def benchmark(arguments: argparse.Namespace) -> int:
    programs = arguments.bin.resolve() if arguments.bin else build()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # For the long polls.
    rows = [row for row in ROWS if row.name.startswith(tuple(arguments.rows) or "")]
    results = Results(machine.describe(arguments.data), arguments.quick)
    with tempfile.TemporaryDirectory(prefix="drainq-bench-", dir=arguments.data.resolve()) as root:
        os.chmod(root, 0o711)  # PostgreSQL may run as another user.
        rig = Rig(programs, Path(root), QUICK if arguments.quick else Sizes())
        for each in measure(rig, rows, arguments.runs, arguments.max_runs):
            results.rows[each.row.name] = {"values": each.values, "baseline": each.baseline}
    results.setting |= {f"Best for {peer}": best for peer, best in rig.peer_settings.items()}
    results.setting |= rig.facts

    path = SAVED / time.strftime("%Y%m%d-%H%M%S.json", time.gmtime())
    results.save(path)
    print(f"{report.for_terminal(results)}\nSaved in {path}")
    if failed := [row.name for row in rows if row.name not in results.rows]:
        print(f"FAILED: {' '.join(failed)}")
        return 1
    if arguments.quick:
        print("At --quick sizes the figures and the verdicts mean nothing.")
        return 0
    return 1 if results.missed() else 0


def publish(paths: list[Path]) -> int:
    from bench import plot  # It needs matplotlib, which may only just have been installed.

    try:
        results = Results.load(paths or sorted(SAVED.glob("*.json"))[-1:])
    except (OSError, ValueError, TypeError) as error:
        raise SystemExit(f"cannot read the saved results: {error}") from error
    if results.quick:
        raise SystemExit("results of --quick are not for publishing")
    page = PROJECT / "docs" / "performance.md"
    report.update_page(results, page)
    plot.draw(page, page.with_suffix(".png"))
    return 0


def main() -> int:
    arguments = parse_arguments()
    # Children have sessions of their own, so they end only if this process unwinds.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    prepare("scripts/packages", "bench")
    return benchmark(arguments) if arguments.publish is None else publish(arguments.publish)


if __name__ == "__main__":
    sys.exit(main())
