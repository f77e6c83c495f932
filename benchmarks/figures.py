"""Measures the manual's figures: python benchmarks/figures.py REAL [JOB]...

A JOB is the start of a name below; by default all run. Each one's tables go to the folder `figures`
of the work folder, and a job that has its file there is skipped. Linux only.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

from common import HERE, WORK

OUT = WORK / "figures"
# These get a quiet machine, in this order, since later ones use the models of earlier ones.
ON_ALL_CORES = {
    "benchmarks-accuracy": "training.py REAL deeppcb deeppcb-20 whitefly solar tiles bccd jet",
    "benchmarks-extremes": "training.py REAL large-objects specks --minutes 1",
    "benchmarks-frames": "frames.py REAL",
    "benchmarks-peak": "peak.py REAL",
    "benchmarks-steps": "steps.py REAL/deeppcb",
    "training-pretrained": "training.py REAL tiles --minutes 8 --pretrained resnet18.a1_in1k",
    "training-longer": "training.py REAL tiles --minutes 8",
    "trust-int8": "trust.py REAL int8",
    "verdicts": "verdicts.py REAL deeppcb good-bottles good-deeppcb good-tiles bags",
    "guard-latency": "guard.py latency emulator",
    "guard-page": "guard_page.py history learning",
    "jet-speed": "jet.py speed live",
    "labelling-page": "labelling.py page",
    "crystals-speed": "crystals.py speed",
}
# Each of these is pinned to a core of its own, and they run side by side.
ON_ONE_CORE = {
    "benchmarks-sets": "data.py REAL",
    "reference": f"commands.py {WORK}/runs/jet",
    "trust-light": "trust.py REAL light",
    "trust-labels": "trust.py REAL labels",
    "trust-shrink": "trust.py REAL shrink --minutes 1",
    "outlines-measure": "outlines.py REAL --speed; sizes.py boxes REAL; sizes.py familiar REAL; "
    "sizes.py growth REAL",
    "crystals-accuracy": "crystals.py droplets REAL; crystals.py screens; crystals.py nucleation",
    "jet-conditions": "jet.py conditions",
    "jet-accuracy": "jet.py shapes lighting rows",
    "guard-line": "guard_line.py memory faults changeover swaps",
    "labelling-user": "labelling.py user REAL/seeds --steps-per-action 8 --epochs 50",
    "papers-baseline": "baseline.py REAL",
    "papers-ablations": "papers.py REAL",
}


def run(name: str, commands: str, real: str, cores: list[int]) -> bool:
    pinned, began = ("taskset", "-c", ",".join(map(str, cores)), sys.executable), time.monotonic()
    partial, variables = OUT / f"{name}.partial", os.environ | {"REAL": real}
    with partial.open("w") as tables, (OUT / f"{name}.log").open("w") as log:
        for command in commands.split(";"):
            script, *arguments = (word.replace("REAL", real) for word in command.split())
            line = *pinned, HERE / script, *arguments
            if subprocess.call(line, env=variables, stdout=tables, stderr=log):
                print(f"{name} failed; see {log.name}", flush=True)
                return False
    partial.rename(OUT / f"{name}.md")
    print(f"{name} took {time.monotonic() - began:.0f} s", flush=True)
    return True


def main(real: str, *wanted: str) -> None:
    def missing(jobs: dict[str, str]) -> list[tuple[str, str, str]]:
        chosen = (name for name in jobs if name.startswith(wanted or ""))
        return [(n, jobs[n], real) for n in chosen if not (OUT / f"{n}.md").exists()]

    def on_a_free_core(job: tuple[str, str, str]) -> bool:
        is_done = run(*job, [core := free.get()])
        free.put(core)
        return is_done

    OUT.mkdir(parents=True, exist_ok=True)
    real, cores, free = str(Path(real).resolve()), sorted(os.sched_getaffinity(0)), Queue[int]()
    for core in cores:
        free.put(core)
    outcomes = [run(*job, cores) for job in missing(ON_ALL_CORES)]
    with ThreadPoolExecutor(len(cores)) as threads:
        outcomes += threads.map(on_a_free_core, missing(ON_ONE_CORE))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
