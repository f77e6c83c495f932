import numpy as np
from playwright.sync_api import expect
from support import scene

from specks import boxes

expect.set_options(timeout=60_000)
FIRST = "frames/f0.png"


class User:
    """It points in the frame's pixels, and reads the labels from the disk."""

    def __init__(self, page, store):
        self.page, self.store = page, store
        self.wait("view.hasPicture")

    def wait(self, condition):
        self.page.evaluate(f"""async () => {{
            const {{ view, editor }} = await import("/label.js");
            while (!({condition})) await new Promise((wake) => setTimeout(wake, 10));
            await new Promise((wake) => requestAnimationFrame(() => requestAnimationFrame(wake)));
        }}""")

    def at(self, x, y):
        place = self.page.evaluate(
            "([x, y]) => Konva.stages[0].getAbsoluteTransform().point({ x, y })", [x, y]
        )
        corner = self.page.locator("#canvas").bounding_box()
        return place["x"] + corner["x"], place["y"] + corner["y"]

    def drag(self, first, *others):
        self.page.mouse.move(*self.at(*first))
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*self.at(*point), steps=2)
        self.page.mouse.up()
        self.wait("true")

    def click(self, x, y, **options):
        self.page.mouse.click(*self.at(x, y), **options)
        self.wait("true")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def add_class(self, name):
        self.page.fill("#class-name", name)
        self.press("Enter")
        expect(self.page.locator("#classes [aria-pressed=true]")).to_contain_text(name)

    def saved(self, name=FIRST):
        expect(self.page.locator("#word")).to_have_text("Saved")
        return self.store.read(name).labels

    def has_boxes(self, *wanted):
        np.testing.assert_allclose(self.saved().xyxy, np.reshape(wanted, (-1, 4)), atol=0.6)


def test_drawing_changing_undoing_and_finishing(serve, frames, browse):
    with serve(frames) as client, browse(client.address) as page:
        errors = []
        page.on("pageerror", errors.append)
        user = User(page, client.session.store)
        user.add_class("<b>disc</b>")
        user.drag((30, 30), (10, 12))
        user.has_boxes([10, 12, 30, 30])
        user.click(20, 20)
        user.drag((20, 20), (25, 30))
        user.drag((35, 40), (45, 50))
        user.has_boxes([15, 22, 45, 50])
        user.press("Delete")
        assert user.saved().state == "unlabelled"
        user.press("Control+z", "Control+z")
        user.has_boxes([15, 22, 35, 40])

        user.add_class("chip")
        user.press("c")
        for corner in (60, 60), (90, 60), (75, 85):
            user.click(*corner)
        user.press("Enter", "o")
        user.click(75, 68)
        user.drag((75, 85), (75, 90))
        user.press("1", "Escape", "r")
        user.has_boxes([15, 22, 35, 40], [60, 60, 90, 90])
        user.drag((5, 5), (55, 55))
        labels = user.saved()
        assert (labels.state, labels.finished) == ("partly done", [(5, 5, 55, 55)])
        assert [(s.label, len(s.points)) for s in labels.shapes] == [
            ("<b>disc</b>", 2),
            ("<b>disc</b>", 3),
        ]
        user.press("d", "ArrowRight")
        expect(page.locator("#reason")).to_have_text("frames/f1.png")
        user.press("g")
        assert (user.saved().state, user.saved("frames/f1.png").state) == ("done", "good")
        user.press("Control+z", "Control+z")
        expect(page.locator("#state")).to_have_text("partly done")
        assert (user.saved().state, user.saved("frames/f1.png").state) == (
            "partly done",
            "unlabelled",
        )

        # A click only proposes, and a second one accepts.
        user.press("ArrowLeft", "b")
        user.wait("editor.frame.name.endsWith('f2.png') && view.hasPicture")
        box = scene(2)[1][0]
        with page.expect_response("**/outline?*"):
            user.click(*boxes.centres(box))
        user.wait("true")
        assert not user.saved("frames/f2.png").shapes
        user.click(*boxes.centres(box))
        assert boxes.iou(user.saved("frames/f2.png").xyxy[0], box) > 0.8
        assert not errors


def test_suggestions_and_a_second_tab(serve, frames, browse, run):
    with serve(frames, model=run.path) as client, browse(client.address) as page:
        user, truth = User(page, client.session.store), scene(0)[1]
        expect(page.locator("#accept")).to_have_text("Accept 4")
        assert not user.saved().shapes
        user.click(*boxes.centres(truth[0]), button="right")
        user.press("a")
        labels = user.saved()
        assert [shape.suggested for shape in labels.shapes] == [True] * 3
        assert (boxes.iou(labels.xyxy[:, None], truth[1:]).max(0) > 0.7).all()

        # This tab hears nothing of the other's edit before it makes its own.
        frozen = client.get("state", params={"name": FIRST}).json()
        page.route("**/state?*", lambda route: route.fulfill(json=frozen))
        with page.expect_response("**/state?*"):
            pass
        client.put(
            "frame", params={"name": FIRST, "base": frozen["revision"]}, json={"state": "good"}
        ).raise_for_status()
        user.drag((2, 2), (9, 9))
        expect(page.locator("#message")).to_contain_text("changed in another tab")
        assert user.saved().state == "good"
        page.unroute("**/state?*")

        page.route("**/api/frame?*", lambda route: route.abort())
        user.press("Control+z")
        expect(page.locator("#word")).to_have_text("NOT SAVED")
        page.unroute("**/api/frame?*")
        assert len(user.saved().shapes) == 4
