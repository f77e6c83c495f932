import pytest

from specks import SpecksError
from specks.guard.reviewed import export_reviewed
from specks.line.records.database import Database


def test_exporting_from_the_wrong_folder_makes_no_store_there(tmp_path):
    with pytest.raises(SpecksError, match="typo: holds no records"):
        export_reviewed(Database(tmp_path / "typo"), ("a",), tmp_path / "out")
    assert not any(tmp_path.iterdir())
