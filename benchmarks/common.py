"""What the benchmarks share: the peers' environment, timing, and tables."""

import os
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterable
from pathlib import Path

HERE = Path(__file__).parent
WORK = Path(os.environ.get("SPECKS_BENCHMARK_DIR", HERE / "work")).resolve()
ANSWER = "answer: "  # marks a peer's reply among all that its libraries print
_PEER_PACKAGES = "ultralytics", "onnx", "onnxslim", "onnxruntime", "openvino", "nncf", "pyyaml"
_OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "CI": "true",  # OpenVINO's telemetry
    "NNCF_CI": "1",
}
# A small process of its own: a child's peak memory starts from its parent's.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def start_peer(script: str, *arguments: object, **pipes: object) -> subprocess.Popen:
    """Ultralytics is AGPL, so it is installed and run apart from Specks."""
    environment, config = WORK / "peers", WORK / "config"
    python = environment / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (environment / "ready").exists():
        venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *_PEER_PACKAGES], check=True)
        (environment / "ready").touch()
    (config / "Ultralytics").mkdir(parents=True, exist_ok=True)
    (config / "Ultralytics" / "Arial.ttf").touch()  # or it would download one
    variables = os.environ | _OFFLINE | {"YOLO_CONFIG_DIR": str(config), "OMP_NUM_THREADS": "2"}
    command = [python, HERE / "peer" / script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=WORK, env=variables, text=True, **pipes)


def run_peer(script: str, *arguments: object) -> None:
    if start_peer(script, *arguments, stdout=sys.stderr).wait():
        sys.exit(f"the peer's {script} failed")


def specks_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "specks", *map(str, arguments)]


def measure(command: list[str]) -> tuple[float, float]:
    """A command's wall seconds and its peak memory in MB. Linux only."""
    output = subprocess.check_output([sys.executable, "-c", _MEASURE, *command])
    seconds, kilobytes = map(float, output.split())
    return seconds, kilobytes / 1000


def median_ms(call: Callable[[], object], seconds: float = 2) -> float:
    call()
    times: list[float] = []
    while len(times) < 7 or sum(times) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def print_markdown(heading: list[str], rows: Iterable[Iterable[object]]) -> None:
    print("|", " | ".join(heading), "|\n|" + " --- |" * len(heading))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
