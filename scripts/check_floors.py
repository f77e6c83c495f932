"""Installs the oldest allowed version of every dependency, and runs the demos on them.

python scripts/check_floors.py [--folder DIR] [--minutes M]

It needs uv (`pip install uv`). Run it with the oldest Python that Specks supports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCENES = "jet", "crystals", "guard"


def without_floor() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    others = (line for group in groups for line in group if not line.startswith("specks["))
    return [line for line in others if ">=" not in line and "==" not in line]


def run(*command: object) -> None:
    # PYTHONPATH would put other packages ahead of the installed ones.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    print("+", *command, flush=True)
    if code := subprocess.run(list(map(str, command)), env=environment).returncode:
        sys.exit(f"the command above failed with exit code {code}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="a new folder, to keep the environment in")
    parser.add_argument("--minutes", type=float, default=0.5, help="to train in each demo")
    options = parser.parse_args()
    if missing := without_floor():
        sys.exit(f"pyproject.toml gives no floor for {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        uv, venv = (sys.executable, "-m", "uv"), folder / "venv"
        python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        run(*uv, "venv", "--python", sys.executable, venv)
        install = *uv, "pip", "install", "--python", python
        # uv lowers only direct dependencies, so they are read from the file, apart from Specks.
        floors = "--resolution", "lowest-direct", "--only-binary", ":all:"
        run(*install, *floors, "--requirements", ROOT / "pyproject.toml", "--extra", "all")
        run(*install, "--no-deps", ROOT)
        for scene in SCENES:
            budget = "--minutes", options.minutes, "--seconds", 2
            run(python, "-m", "specks", "demo", scene, "--out", folder / scene, *budget)
    print("The demos ran on the oldest allowed versions.")


if __name__ == "__main__":
    main()
