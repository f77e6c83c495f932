"""The page's API. test_page_in_chromium.py has the page itself."""

import csv
import io
import os
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pytest
from guard import failing_jobs
from guard.records import NOON, entry, finding, stored
from PIL import Image
from support import eventually

from specks.datasets.load import load_dataset
from specks.guard import page_downloads
from specks.guard.page import pictures
from specks.web.downloads import ProcessDownload

TOKEN = "a token, 16+ chars é"


def client(live):
    return httpx.Client(base_url=live.page, trust_env=False, timeout=120)


def review(web, entry_id, finding, is_real, **more):
    at = web.get(f"/api/inspections/{entry_id}").json()["time"]
    body = {"time": at, "finding": finding, "is_real": is_real} | more
    return web.post(f"/api/inspections/{entry_id}/review", json=body).status_code


def test_reviews_and_part_ids_reach_the_downloads(start, frames, tmp_path):
    live, robot = start(frames.clean, frames.dirty, frames.dirty)
    for number in range(1, 4):
        robot.ask(part_id=f"A-{number}")
        eventually(lambda n=number: len(list(tmp_path.glob("records/frames/*/*.png"))) == n)
    with client(live) as web:
        assert [review(web, 2, 0, True, label=" wire "), review(web, 2, 1, False)] == [200, 200]
        assert [review(web, 3, 0, False), review(web, 3, 1, True), review(web, 3, 1, None)] == [
            200
        ] * 3
        assert [
            review(web, 2, 2, True),
            review(web, 1, 0, True),
            review(web, 2, 0, True, time=5),
        ] == [404] * 3
        assert review(web, 2, 0, True, label="two\nlines") == 422
        assert web.get("/api/classes").json() == ["disc", "square", "wire"]
        table = web.get("/api/inspections.csv").content.decode("utf-8-sig")
        zipfile.ZipFile(io.BytesIO(web.get("/api/reviewed.zip").content)).extractall(
            tmp_path / "set"
        )
    rows = [
        (row["part_id"], row["review"], row["finding_reviews"])
        for row in csv.DictReader(table.splitlines())
    ]
    assert rows == [
        ("A-1", "", ""),
        ("A-2", "real", "real (wire); false"),
        ("A-3", "begun", "false; none"),
    ]
    dataset = load_dataset(tmp_path / "set")
    assert [[dataset.class_names[i] for i in each.class_id] for each in dataset.samples] == [
        [],
        ["wire"],
    ]


def test_the_history_is_reached_by_page_time_kind_and_part_id(start, frames, tmp_path):
    ids = ["ab-1", "AB-10", "a%", "ü"]
    parts = [
        entry([finding()] * (n % 40 == 0), at=NOON + n, part_id=ids[n % 4]) for n in range(120)
    ]
    stored(tmp_path / "records", parts)
    live, _ = start(frames.clean, top="[keep]\ndays = 1e5")
    with client(live) as web:

        def found(**asked):
            return [each["id"] for each in web.get("/api/history", params=asked).json()["entries"]]

        assert found() + found(before=71) + found(before=21) == list(range(120, 0, -1))
        assert (found(until=NOON + 2), found(until=NOON)) == ([2, 1], [])
        assert found(show="stops") == [81, 41, 1]
        exact, longer = list(range(117, 0, -4)), list(range(118, 0, -4))
        assert found(part=" Ab-1 ") + found(part="Ab-1", skip=50) == exact + longer
        assert [len(found(part=text)) for text in ("a%", "a_", "ü", "' OR 1 --")] == [30, 0, 30, 0]


def test_no_query_of_the_history_reads_the_whole_table(start, frames, monkeypatch):
    live, _ = start(frames.clean)
    database, plans = live.station.recorder.database, []
    select = database.select

    def explained(clause, *values):
        plans.append(
            str(database.execute(f"EXPLAIN QUERY PLAN SELECT * FROM entries {clause}", *values))
        )
        return select(clause, *values)

    monkeypatch.setattr(database, "select", explained)
    with client(live) as web:
        for asked in (
            "show=stops",
            "show=reviewed",
            "show=disagreements",
            "show=samples",
            "part=a",
        ):
            web.get(f"/api/history?{asked}").raise_for_status()
    for plan, index in zip(
        plans, ["stops", "reviewed", "disagreements", "samples", "by_part"], strict=True
    ):
        assert f"INDEX {index}" in plan and "TEMP B-TREE" not in plan


def test_a_stored_part_is_decoded_once_and_a_lost_frame_keeps_its_place(
    start, frames, tmp_path, monkeypatch
):
    many = [finding(x=x) for x in range(pictures.CLOSE_UPS_AT_ONCE + 1)]
    database = stored(tmp_path / "records", [entry(many)], has_frames=True)
    database.frames(1)[1].unlink()
    live, _ = start(frames.clean, top="[keep]\ndays = 1e5")
    decoded, read_image = [], pictures.read_image
    monkeypatch.setattr(
        pictures, "read_image", lambda path: decoded.append(path) or read_image(path)
    )
    with client(live) as web:
        layout = web.get("/api/inspections/1").json()["layout"]
        for name in ("view", "findings/0", "findings/13"):
            Image.open(io.BytesIO(web.get(f"/api/inspections/1/{name}.jpg").content)).load()
        assert len(decoded) == 1
        assert [web.get(f"/api/inspections/1/findings/{n}.jpg").status_code for n in (60, 61)] == [
            200,
            404,
        ]
    assert [each["name"] for each in layout["missing"]] == ["right"]
    assert layout["marks"][40] == pytest.approx(
        np.array([40, 10, 48, 20]) / [160.8, 40, 160.8, 40], abs=0.002
    )


def test_a_download_that_fails_is_never_whole_and_one_that_is_dropped_ends(
    start, frames, monkeypatch, caplog
):
    live, _ = start(frames.clean)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    with client(live) as web:
        monkeypatch.setattr(page_downloads, "inspections", failing_jobs.breaking)
        with pytest.raises(httpx.RemoteProtocolError):
            web.get("/api/inspections.csv")
        monkeypatch.setattr(page_downloads, "inspections", failing_jobs.endless)
        with web.stream("GET", "/api/inspections.csv") as response:
            assert next(response.iter_bytes()) and ProcessDownload._running == 1
        eventually(lambda: ProcessDownload._running == 0)
        with web.stream("GET", "/api/inspections.csv"):
            start()  # The station stops in the middle of it.
    eventually(lambda: ProcessDownload._running == 0)
    assert "Traceback" not in caplog.text


def test_other_sites_cannot_drive_the_page(start, frames):
    live, robot = start(frames.dirty)
    robot.ask()
    with client(live) as web:
        for headers in (
            {"Origin": "http://other.example"},
            {"Origin": "null"},
            {"Host": "other.example"},
        ):
            assert web.post("/api/confirm", headers=headers).status_code == 403
        assert web.get("/api/state", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert robot.status().alarm == 1


@pytest.mark.parametrize("typed", ["a%20token%2C%2016%2B%20chars%20%C3%A9", TOKEN])
def test_a_token_is_asked_for_once(start, frames, typed):
    live, _ = start(frames.clean, page=f'token = "{TOKEN}"')
    with client(live) as web:
        assert web.get("/api/state").status_code == 401
        assert web.get("/", params={"token": "wrong"}).status_code == 401
        assert web.get(f"/?token={typed}").status_code == 303
        assert web.get("/api/state").status_code == 200
