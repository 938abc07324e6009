"""Reruns each benchmark that needs no outside file, and prints the table of docs/figures.md: `make bench`.

It takes about two hours, and wants an idle machine. Name benchmarks to run only those.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

DAEMONS, HOSTS, SIMULATOR = "Real daemons", "Test hosts", "The simulator"
COPIED_ADS = "Real daemons, copied slot ads"
BENCHMARKS = {}


def benchmark(ran_on, *arguments):
    """Registers a function that words the JSON of the script of its name, as pairs of what and figure."""
    return lambda rows: BENCHMARKS.setdefault(rows.__name__, (ran_on, arguments, rows))


def spread(values, digits=1):
    low, high = (f"{pick(values):,.{digits}f}" for pick in (min, max))
    return low if low == high else f"{low} to {high}"


@benchmark(DAEMONS)
def first_job(got):
    ours = spread([got["soonest_s"], got["latest_s"]])
    yield (
        "From nothing to a job's output",
        f"{ours} s; {got['bare_to_output_s']:.0f} s on HTCondor's defaults",
    )
    yield "`roost --help`", f"{got['help_s']} s; an empty Python {got['empty_python_s']} s"


@benchmark(DAEMONS, "--runs", "1")
def run_overhead(got):
    yield "The first job from Python", f"{got['api_to_output_s']:.1f} s"
    yield "`run` of 1,000 short jobs", f"{got['ratio']:.2f} times `condor_submit` and `condor_wait`"
    added_ms = round(1000 * (got["import_roost_s"] - got["empty_python_s"]))
    yield "`import roost`", f"{added_ms} ms" if added_ms > 0 else "under 1 ms"


@benchmark(DAEMONS)
def diagnosis(got):
    for verb in ("check", "why"):
        seconds = [each["wall_s"] for name, each in got.items() if name.startswith(verb)]
        yield f"`{verb}`, with up to {got['jobs']:,} waiting jobs", f"{spread(seconds)} s"


@benchmark(DAEMONS)
def lost_node(got):
    yield "A killed node's job runs again", f"median {got['median_s']} s, at most {got['longest_s']}"


@benchmark(HOSTS)
def failover(got):
    seconds = [each["new_job_s"] for each in got["roost"]]
    yield "A new job starts after a manager loses power", f"{spread(seconds, 0)} s"


@benchmark(HOSTS, "--rounds", "1", "--kex", "curve25519-sha256")
def dry_run(got):
    ratios = [ratio for case in ("unchanged", "changed") for ratio in got[case]["ratio_range"]]
    yield f"`up --dry-run` on {got['hosts']:,} hosts", f"{spread(ratios)} times a bare ssh command to each"


@benchmark("Real Slurm and daemons", "--times", "3")
def slurm(got):
    for pace, whose in (("local", "local"), ("hosts", "hosts'")):
        seconds = spread(got[f"grant_to_job_{pace}"]["each_s"])
        yield f"From Slurm's grant to a running job, at {whose} pace", f"{seconds} s"
    asking = got["asking"]
    yield f"Asking for {asking['nodes']} nodes", f"{asking['of_bare_sbatch']} times a loop of `sbatch`"


@benchmark(COPIED_ADS, "--case", "full", "--case", "distinct")
def tick(got):
    for case, jobs in (("full", "in 500 shapes"), ("distinct", "all different")):
        first, later, mib = (got[case][key] for key in ("first", "later", "memory_mib"))
        figure = f"{later['tick_s']:.1f} s, {later['ratio']:.2f} times bare; the first {first['ratio']:.1f}"
        yield f"A tick at 100,000 jobs {jobs}", f"{figure}; {mib} MiB"


@benchmark("Made-up snapshots")
def decide(got):
    alike, different = (got[case]["cpu_s"] for case in ("full size", "100,000 distinct jobs"))
    yield "Planning alone for 100,000 jobs", f"{alike} s; {different:.1f} s if all differ"


@benchmark(COPIED_ADS, "--rounds", "8")
def page(got):
    served = spread([got["later_view_ms"], got["slowest_first_view_ms"]], 0)
    yield "The page at 2,000 nodes", f"{got['page_bytes'] // 1000} KB, served in {served} ms"
    yield "A tick with 50 viewers", f"{got['tick_ratio']:.2f} times one without"
    yield "A search in Chromium", f"median {got['search_ms']} ms, at most {got['slowest_search_ms']}"


@benchmark("A real job's ad, copied")
def accounting(got):
    memory = spread([got["peak_mib_at_a_tenth"], got["peak_mib"]], 0)
    yield "APEL records for 100,000 jobs", f"{got['ratio']} times a bare parse; {memory} MiB"


@benchmark("The stand-in", "--times", "1")
def burst(got):
    asked = f"requested in {got['ticks_to_request']} ticks and {got['write_calls']} writes"
    yield "To 25,000 cores and back", f"{asked}; {got['evictions']} evictions, {got['leaked']} VMs left"


@benchmark(SIMULATOR)
def patience(got):
    for sweep, each in got.items():
        yield (
            f"Cost over the ideal: {sweep}",
            f"{each['without']}; {each['cost_over_ideal']:.2f} with patience",
        )


@benchmark(SIMULATOR)
def budget(got):
    runs = [each for sweep in got.values() for each in sweep]
    cost, evictions = ([each[key] for each in runs] for key in ("cost_over_ideal", "evictions"))
    dearest = max(each["dearest_day_over_cap"] for each in runs)
    figure = f"{spread(cost, 2)} of the ideal; {spread(evictions, 0)} evictions"
    yield "Sweeps under a hard daily cap", f"{figure}; the dearest day {dearest:.2f} of it"


@benchmark(SIMULATOR)
def simulate(got):
    for case, runs in got.items():
        times = "; ".join(f"{int(jobs):,} jobs {seconds} s" for jobs, seconds in runs.items())
        yield f"The simulator's own time: {case}", times


@benchmark("Real daemons and the simulator")
def honest_model(got):
    yield "Simulated cost over real", spread([each["simulated_over_real"] for each in got.values()], 2)


@benchmark(DAEMONS, "--minutes", "30")
def soak(got):
    growth = [got[name]["ratio"] for name in ("controller_rss_mib", "descriptors", "threads")]
    yield "The controller's memory, descriptors and threads under churn", f"{spread(growth, 2)} times as many"


def measure(name):
    ran_on, arguments, rows = BENCHMARKS[name]
    if ran_on == HOSTS and os.geteuid():
        print(f"{name} needs root, and is left out", file=sys.stderr)
        return True
    script = Path(__file__).with_name(f"{name}.py")
    done = subprocess.run([sys.executable, script, "--json", *arguments], stdout=subprocess.PIPE)
    for what, figure in () if done.returncode else rows(json.loads(done.stdout)):
        print(f"| {what} | {figure} | {ran_on} | `benchmarks/{script.name}` |", flush=True)
    return not done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    print("| What | Figure | Ran on | Script |\n|---|---|---|---|", flush=True)
    if failed := [name for name in names if not measure(name)]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
