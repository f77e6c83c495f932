"""An operator at the page, with a simulated PLC."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from guard.records import entry, stored
from playwright.sync_api import expect
from support import eventually, free_port, write

from specks.guard.verdicts import Fault
from specks.line.records.database import Review

PANEL, PHONE = {"width": 1024, "height": 600}, {"width": 390, "height": 750}
expect.set_options(timeout=60_000)


@pytest.fixture
def station_model(station_model, tmp_path):
    """A shadow beside this copy reaches no other test."""
    return shutil.copy(station_model, tmp_path / "model.onnx")


def confirm_from_the_plc(robot):
    robot.write(1, 1)
    robot.write(1, 0)


def ask_anyway(robot):
    robot.write(0, 0)
    robot.write(0, 77)
    return robot.wait_for("verdict")


def test_alarms_wait_in_turn_and_each_review_lands_on_the_part_that_is_shown(browse, start, frames):
    live, robot = start(frames.dirty, camera='source = "left"\nname = "<i>left</i>"')
    database = live.station.recorder.database
    with browse(live.page) as page:
        other = page.context.browser.new_page()
        other.goto(live.page)
        shown, card = page.locator("#shown"), page.locator(".finding").nth
        expect(page.locator("#word")).to_have_text("READY")
        robot.ask(part_id="<b>first")
        expect(shown).to_contain_text("Part <b>first")
        expect(card(0)).to_contain_text("<i>left</i>")
        robot.ask(part_id="second")
        expect(page.locator("#list-alarms")).to_have_text("2 waiting")
        card(0).locator(".false").click()
        card(1).locator(".title").click()
        page.fill("#new-class", "wire")
        page.click("#name-class")
        expect(other.locator(".finding").nth(1)).to_contain_text("2. wire")
        assert database.entry(1).reviews == {0: Review(False), 1: Review(True, "wire")}
        other.click(".finding .false[aria-pressed=true]")
        expect(page.locator("#progress")).to_have_text("1 of 2 findings reviewed")
        other.close()

        page.route("**/confirm*", lambda route: route.abort(), times=1)
        page.click("#confirm")
        expect(page.locator("#message")).to_contain_text("not confirmed")
        page.click("#confirm")
        expect(shown).to_contain_text("Part second")
        assert robot.status().alarm == 1
        confirm_from_the_plc(robot)
        expect(page.locator("#alarm")).to_be_hidden()

        # The next part comes between a finger's press and its release.
        card(0).locator(".real").click(trial=True)
        page.mouse.down()
        robot.ask(part_id="third")
        expect(shown).to_contain_text("Part third")
        page.mouse.up()
        card(1).locator(".real").click()
        expect(page.locator("#progress")).to_have_text("1 of 2 findings reviewed")
        assert (database.entry(2).reviews, database.entry(3).reviews) == ({}, {1: Review(True)})


def test_the_history_the_report_and_the_layout(browse, start, frames, tmp_path):
    days_ago = time.time() - 3 * 86400
    stored(tmp_path / "records", [entry(at=days_ago + n, part_id=f"old-{n}") for n in range(60)])
    top = "deadline_ms = 30000\n[keep]\npasses = 0"
    live, robot = start(frames.clean, frames.dirty, top=top)
    with browse(live.page) as page:
        robot.ask()
        live.station.history.latest.entry.__dict__["time"] -= 20
        page.reload()
        expect(page.locator("#reason")).to_contain_text(re.compile("Latest part, [0-9]{2} s ago"))
        expect(page.locator("header")).not_to_have_class("good")

        page.click("nav [data-tab=history]")
        page.fill("#search", "OLD-59")
        expect(page.locator("#rows > *")).to_have_count(1)
        expect(page.locator("#rows")).to_contain_text(time.strftime("%Y", time.localtime(days_ago)))
        page.click("#rows > *")
        expect(page.locator("#picture")).to_contain_text("No picture")
        robot.ask()
        expect(page.locator("#show-alarm")).to_be_visible()
        expect(page.locator("#confirm")).to_be_hidden()
        expect(page.locator("#role")).to_have_text("EARLIER PART")
        page.click("#show-alarm")
        expect(page.locator("#role")).to_have_text("ALARM'S PART")

        for size in PANEL, PHONE:
            page.set_viewport_size(size)
            for name in ("#word", "#link", "#confirm", "#view", "#role", "nav"):
                expect(page.locator(name)).to_be_in_viewport(ratio=0.99)
            if size is PANEL:
                expect(page.locator("#findings")).to_be_in_viewport(ratio=0.99)
            for tab in ("history", "models", "report", "part"):
                page.click(f"nav [data-tab={tab}]")
                extent = "(({scrollWidth: width, scrollHeight: height}) => ({width, height}))"
                assert page.evaluate(f"{extent}(document.documentElement)") == size

        page.click("nav [data-tab=report]")
        expect(page.locator("#totals")).to_contain_text("50.00%")
        with page.expect_download(timeout=60_000) as saved:
            page.click("#save-report")
        assert "50.00%" in saved.value.path().read_text("utf-8")
        page.click("nav [data-tab=models]")
        page.click("text=Training set")
        expect(page.locator("#message")).to_contain_text("1 with findings that wait for a review")
        page.route("**/api/**", lambda route: route.abort())
        expect(page.locator("#word")).to_have_text("NO LINK")
        page.click("nav [data-tab=report]")
        page.click("#save-csv")
        expect(page.locator("#message")).to_contain_text("Nothing was downloaded")
        expect(page.locator("#word")).to_have_text("NO LINK")


def test_a_lost_camera_a_full_store_and_a_restart(browse, start, frames, tmp_path):
    live, robot = start(frames.clean, page_port=(port := free_port()))
    with browse(live.page) as page:
        word, reason = page.locator("#word"), page.locator("#reason")
        (tmp_path / "left").rename(tmp_path / "away")
        assert ask_anyway(robot).fault == Fault.CAMERA_LOST
        expect(word).to_have_text("NOT READY")
        expect(page.locator("#findings")).to_contain_text("camera lost (code 1)")
        (tmp_path / "away").rename(tmp_path / "left")
        assert robot.ask().go
        expect(word).to_have_text("PASS")
        expect(page.locator("#role")).to_have_text("ALARM'S PART")
        confirm_from_the_plc(robot)
        expect(page.locator("#view")).to_be_visible()

        # SQLite now fails as on a full disk, once the pages that it has are used up.
        connection = live.station.recorder._connection
        connection.execute("PRAGMA max_page_count = 1")
        answers = [robot.ask()]
        while answers[-1].go:
            answers.append(robot.ask())
        assert answers[-1].fault == Fault.RECORDS
        expect(reason).to_contain_text("disk is full")
        expect(page.locator("#picture")).to_contain_text("not on record yet")
        connection.execute("PRAGMA max_page_count = 1000000")
        assert robot.ask().go
        expect(page.locator("#findings")).to_contain_text("records (code 12)")
        assert len(list(live.station.recorder.database.entries())) == len(answers) + 3

        page.click("#confirm")
        page.click("nav [data-tab=history]")
        page.click("#rows > :last-child")
        expect(page.locator("#role")).to_have_text("EARLIER PART")
        with ThreadPoolExecutor(1) as pool:  # Playwright's event loop has this thread.
            pool.submit(start, page_port=port).result()
        expect(word).to_have_text("READY")
        page.click("#live")
        expect(page.locator("#shown")).to_have_text("No inspection yet.")
        expect(page.locator("#findings > *")).to_have_count(0)


def test_a_shadow_is_loaded_compared_and_promoted(browse, start, frames):
    live, robot = start(frames.dirty, top="deadline_ms = 30000\nwatch_models = false")
    product = live.station.products.current
    with browse(live.page) as page:
        page.click("nav [data-tab=models]")
        write(product.shadow_file, "no model")
        page.click("text=Load shadow")
        expect(page.locator("#products .fault")).to_contain_text("model.shadow.onnx")
        blind = onnx.load(product.file)
        (card,) = (each for each in blind.metadata_props if each.key == "specks")
        card.value = json.dumps(json.loads(card.value) | {"stop_threshold": 0.9999})
        onnx.save(blind, product.shadow_file)
        page.click("text=Load shadow")
        eventually(lambda: product.shadow, 60)
        assert not robot.ask().go
        expect(page.locator(".comparison")).to_contain_text("1 rejected only by the active model")
        page.click("text=Show disagreements")
        expect(page.locator("#rows")).to_contain_text("shadow: pass")
        page.click("nav [data-tab=models]")
        page.click("text=Promote")
        assert product.shadow
        page.click("text=Promote: press again")
        expect(page.locator("#message")).to_contain_text("now the active model")
        assert robot.ask().go
