"""Prints a drill's report."""

import statistics

from cli.drill.run import Report
from cli.output import print_table


def print_summary(report: Report) -> None:
    rows = []
    for name in sorted({each.fault for each in report.rounds}):
        rounds = [each for each in report.rounds if each.fault == name]
        times = [each.recovery_seconds for each in rounds if each.recovery_seconds is not None]
        reruns = [each.rerun_seconds for each in rounds if each.rerun_seconds is not None]
        rows.append(
            (
                name,
                len(rounds),
                times and f"{statistics.median(times):.1f} s",
                f"{max(times):.1f} s" if len(times) == len(rounds) else "never",
                str(sum(each.called_twice for each in rounds)),
                reruns and f"{max(reruns):.1f} s",
            )
        )
    print()
    print_table(("FAULT", "TIMES", "MEDIAN RECOVERY", "WORST", "CALLED TWICE", "CALLED AGAIN WITHIN"), rows)
    print()
    for name, count in report.totals.items():
        print(f"{name.replace('_', ' '):32}{count:9,}")
    print()
    for violation in report.violations:
        print(f"FAILED: {violation}")
    print(f"The drill {'failed' if report.violations else 'passed'}, with --seed {report.seed}.")
