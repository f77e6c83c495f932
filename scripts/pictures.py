"""Takes the manual's pictures, from simulated scenes: python scripts/pictures.py FOLDER

It runs the demos in FOLDER, unless they are there already. It needs Playwright and Chromium.
"""

import io
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"
SPECKS = sys.executable, "-m", "specks"
PANEL = {"width": 1024, "height": 600}


def make(work: Path, out: str, command: str) -> Path:
    if not (work / out).exists():
        subprocess.run([*SPECKS, *command.split(), "--out", out], cwd=work, check=True)
    return work / out


@contextmanager
def serving(work: Path, page: Page, command: str) -> Iterator[None]:
    """Runs a command, and opens the page whose address it prints."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*SPECKS, *command.split()], cwd=work, **pipes) as process:
        try:
            found = (re.search(r"http://\S+/", line) for line in process.stdout)
            page.goto(next(filter(None, found))[0])
            yield
        finally:
            process.terminate()


def save(picture: Image.Image, name: str) -> None:
    picture.convert("RGB").save(PICTURES / f"{name}.webp", quality=80, method=6)


def shoot(page: Page, name: str) -> None:
    page.wait_for_timeout(1500)
    save(Image.open(io.BytesIO(page.screenshot())), name)


def reports(work: Path, page: Page) -> None:
    make(work, "wires", "simulate wires --images 120")
    make(work, "run", "train wires --minutes 1.5")
    folders = {
        "data": make(work, "check", "data check crystals/data"),
        "training": work / "crystals",
        "verdicts": work / "guard/run",
        "measure": make(work, "sizes", "measure run wires/images/test --um-per-px 0.65"),
        "crystals": work / "crystals/screen",
        "jet-map": work / "jet/map",
        "trust": make(work, "stress", "stress crystals/run crystals/data --images 8"),
    }
    for name, folder in folders.items():
        page.goto((folder / "report.html").as_uri())
        shoot(page, name)


def drawn_frames(work: Path) -> None:
    for name, run, data in ("detecting", "guard/run", "guard/data"), ("outlines", "run", "wires"):
        found = make(work, name, f"detect {run} {data}/images/test")
        save(Image.open(min(found.rglob("*.jpg"))).crop((0, 0, 640, 400)), name)


def live_pages(work: Path, page: Page) -> None:
    with serving(work, page, "jet watch jet/shift --settings jet/jet.toml --loop"):
        shoot(page, "jet")
    with serving(work, page, "guard run guard/station.toml"):
        shoot(page, "guard")
        page.click("nav [data-tab=history]")
        shoot(page, "guard-page")
    shutil.rmtree(work / "labels", ignore_errors=True)
    shutil.copytree(work / "crystals/data/images/test", work / "frames", dirs_exist_ok=True)
    with serving(work, page, "label frames --out labels --model crystals/run"):
        page.get_by_text(re.compile("Accept [0-9]")).wait_for()
        shoot(page, "labelling")


def main(work: Path) -> None:
    for folder in work, PICTURES:
        folder.mkdir(exist_ok=True)
    for demo in "jet", "guard", "crystals":
        make(work, demo, f"demo {demo} --seconds 12")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=PANEL)
        reports(work, page)
        drawn_frames(work)
        live_pages(work, page)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
