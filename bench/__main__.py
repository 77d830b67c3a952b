import argparse
import statistics

from bench import batches, console, large, pipelines, providers, scenarios
from bench.rig import running_rig

SCENARIOS = scenarios.SCENARIOS | pipelines.SCENARIOS | batches.SCENARIOS | console.SCENARIOS
SCENARIOS |= large.SCENARIOS | providers.SCENARIOS

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"by default all of: {', '.join(SCENARIOS)}")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.scenarios) - set(SCENARIOS):
    parser.error(f"unknown scenario: {', '.join(unknown)}")

with running_rig() as rig:
    for name in arguments.scenarios or SCENARIOS:
        print(f"\n{name}: {SCENARIOS[name].__doc__}", flush=True)
        runs = [SCENARIOS[name](rig) for _ in range(1 if name in providers.SCENARIOS else arguments.runs)]
        for figure in runs[0]:
            values = sorted(run[figure] for run in runs)
            print(f"  {figure:26}{statistics.median(values):10,.1f}   ({values[0]:,.1f} to {values[-1]:,.1f})")
