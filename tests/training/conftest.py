import pytest


@pytest.fixture(autouse=True)
def without_line_plots(monkeypatch):
    """Plots take half of a tiny training. The runs that a module's tests share still draw them."""
    monkeypatch.setattr(
        "specks.reports.plots.plot", lambda title, *_, **__: {"title": title, "uri": ""}
    )
