import csv
import io
import zipfile

import httpx
from support import eventually

from specks.datasets.load import load_dataset

TOKEN = "a token, 16+ chars é"


def client(live):
    return httpx.Client(base_url=live.page, trust_env=False)


def test_an_operator_reviews_and_confirms_in_chromium(browse, start, frames):
    from playwright.sync_api import expect

    live, robot = start(frames.dirty, camera='source = "left"\nname = "<i>left</i>"')
    with browse(live.page) as page:
        expect(page.locator("#word")).to_have_text("READY")
        robot.ask()
        expect(page.locator("#word")).to_have_text("REJECT")
        expect(page.locator("#view")).to_be_visible()
        expect(page.locator("#findings figure").first).to_contain_text("<i>left</i>")
        page.click("#false")
        expect(page.locator("#history")).to_contain_text("false")
        page.click("#confirm")
        expect(page.locator("#alarm")).to_be_hidden()
        assert robot.status().alarm == 0
        page.route("**/api/**", lambda route: route.abort())
        expect(page.locator("#word")).to_have_text("NO LINK")


def test_reviewed_frames_and_the_history_download(start, frames, tmp_path):
    live, robot = start(frames.dirty)
    for _ in range(3):
        robot.ask()
    eventually(lambda: live.station.recorder.database.frames(3))
    with client(live) as web:
        for place in ("1/review/real", "2/review/false"):
            web.post(f"/api/inspections/{place}").raise_for_status()
        rows = list(
            csv.DictReader(web.get("/api/inspections.csv").content.decode("utf-8-sig").splitlines())
        )
        zipfile.ZipFile(io.BytesIO(web.get("/api/reviewed.zip").content)).extractall(
            tmp_path / "set"
        )
    assert [(row["verdict"], row["review"]) for row in rows] == [
        ("reject", review) for review in ("real; real", "false; false", "")
    ]
    assert [len(sample.xyxy) for sample in load_dataset(tmp_path / "set").samples] == [2, 0]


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


def test_a_token_is_asked_for_once(start, frames):
    live, _ = start(frames.clean, page=f'token = "{TOKEN}"')
    with client(live) as web:
        assert web.get("/api/state").status_code == 401
        assert web.get("/", params={"token": "wrong"}).status_code == 401
        assert web.get("/", params={"token": TOKEN}).status_code == 303
        assert web.get("/api/state").status_code == 200
