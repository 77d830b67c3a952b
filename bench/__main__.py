import argparse
import statistics

from bench import batches, console, interfaces, large, pipelines, providers, scale, scenarios, wide
from bench.peers import scenarios as peers
from bench.rig import running_rig

SCENARIOS = scenarios.SCENARIOS | peers.SCENARIOS | pipelines.SCENARIOS | batches.SCENARIOS | console.SCENARIOS
SCENARIOS |= wide.SCENARIOS | interfaces.SCENARIOS | scale.SCENARIOS | large.SCENARIOS | providers.SCENARIOS
RATED = ("single_posts", "bulk_posts", "batch_file", "topic_to_topic", "submit_topic", "bulk_to_topic")
COMPARED = dict.fromkeys(RATED, ("tasks/s", "tasks/s"))  # Our figure, and the peer's.
COMPARED |= {"idle": ("idle median ms", "idle median ms"), "half_load": ("p99 ms", "idle median ms")}
RUN_ONCE = {*providers.SCENARIOS, "huge_batch", "console_pages", "full_tables", "soak"}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"by default all of: {', '.join(SCENARIOS)}")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.scenarios) - set(SCENARIOS):
    parser.error(f"unknown scenario: {', '.join(unknown)}")

results = {name: [] for name in arguments.scenarios or SCENARIOS}
with running_rig() as rig:
    for _ in range(2):  # A new broker has yet to compile its code, and a new PostgreSQL to lay out its log.
        pipelines.bulk_to_topic(rig)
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


def times(name: str, figure: str, other: str, its_figure: str) -> str:
    """Turn by turn, since the machine's speed drifts."""
    ratios = sorted(a[figure] / b[its_figure] for a, b in zip(results[name], results[other], strict=True))
    return f"  {f'{name}, {figure}':36}{statistics.median(ratios):6.2f}   ({ratios[0]:.2f} to {ratios[-1]:.2f})"


for tuned in (False, True):
    if rivals := [name for name in results if name in peers.SCENARIOS and name.endswith("_tuned") == tuned]:
        fastest = max(rivals, key=lambda name: statistics.median(run["tasks/s"] for run in results[name]))
        print(f"\nTimes {fastest}:")
        for name, (figure, its_figure) in COMPARED.items():
            if name in results:
                print(times(name, figure, fastest, its_figure))
for bulk in ("bulk_posts", "bulk_to_topic"):
    if {bulk, "topic_to_topic"} <= results.keys():
        print(f"\nTimes {bulk}:\n{times('topic_to_topic', 'tasks/s', bulk, 'tasks/s')}")
