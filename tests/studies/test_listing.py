import shutil

import pytest

import specks
from specks.studies.listing import Listing


def test_the_cache_serves_only_the_same_request_and_the_same_source(tmp_path, monkeypatch):
    def exports(classes):
        before = len(calls)
        (cost,) = Listing(["speck"], {}, classes, 1, (64, 64)).costs().values()
        sizes.setdefault(classes, (cost.parameters, cost.gflops, cost.file_mb))
        assert (cost.parameters, cost.gflops, cost.file_mb) == pytest.approx(sizes[classes])
        return len(calls) > before

    calls, sizes, export = [], {}, Listing._exported
    monkeypatch.setattr(Listing, "_exported", lambda own: calls.append(own) or export(own))
    monkeypatch.setattr("specks.studies.listing.user_cache_path", lambda _: tmp_path / "cache")
    assert [exports(1), exports(1), exports(2)] == [True, False, True]
    assert sizes[2] > sizes[1]
    (tmp_path / "cache/models.zip").write_text("damaged")
    assert exports(2)
    (tmp_path / "edited.py").touch()
    monkeypatch.setattr(specks, "__path__", [str(tmp_path), *specks.__path__])
    assert [exports(2), exports(2)] == [True, False]
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Now nothing can be stored.
    assert exports(2)
