import argparse
import statistics

from bench import batches, console, large, pipelines, providers, scale, scenarios, wide
from bench.peers import scenarios as peers
from bench.rig import running_rig

SCENARIOS = scenarios.SCENARIOS | peers.SCENARIOS | pipelines.SCENARIOS | batches.SCENARIOS | console.SCENARIOS
SCENARIOS |= wide.SCENARIOS | scale.SCENARIOS | large.SCENARIOS | providers.SCENARIOS
COMPARED = {*peers.SCENARIOS, "single_posts", "bulk_posts", "batch_file", "topic_to_topic"}
RUN_ONCE = {*providers.SCENARIOS, "huge_batch", "console_pages", "full_tables", "soak"}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"by default all of: {', '.join(SCENARIOS)}")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.scenarios) - set(SCENARIOS):
    parser.error(f"unknown scenario: {', '.join(unknown)}")

results = {name: [] for name in arguments.scenarios or SCENARIOS}
with running_rig() as rig:
    for turn in range(arguments.runs):  # In turns, so that a slow spell of the machine falls on all alike.
        for name, runs in results.items():
            if turn == 0 or name not in RUN_ONCE:
                runs.append(SCENARIOS[name](rig))
                figures = ", ".join(f"{figure} {value:,.1f}" for figure, value in runs[-1].items())
                print(f"run {turn + 1} of {name}: {figures}", flush=True)

for name, runs in results.items():
    print(f"\n{name}: {SCENARIOS[name].__doc__}")
    for figure in runs[0]:
        values = sorted(run[figure] for run in runs)
        print(f"  {figure:26}{statistics.median(values):10,.1f}   ({values[0]:,.1f} to {values[-1]:,.1f})")

rates = {name: statistics.median(run["tasks/s"] for run in runs) for name, runs in results.items() if name in COMPARED}
for tuned in (False, True):
    if rivals := [name for name in rates if name in peers.SCENARIOS and name.endswith("_tuned") == tuned]:
        fastest = max(rivals, key=rates.get)
        ratios = [f"{name} {rate / rates[fastest]:.2f}" for name, rate in rates.items() if name not in peers.SCENARIOS]
        print(f"\nTimes the rate of {fastest}: {', '.join(ratios)}")
