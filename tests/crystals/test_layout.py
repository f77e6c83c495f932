import pytest
from support import write

from specks import SpecksError
from specks.crystals.layout import Setup, from_folders, from_table
from specks.crystals.variables import variables_in


@pytest.mark.parametrize(
    ("names", "last"),
    [
        (["conc=10_pH=7", "conc=2.5_pH=6"], {"conc": 2.5, "pH": 6}),
        (["10mM/25C", "control", "0,5mM/4C"], {"mM": 0.5, "C": 4}),
        (["c10t25", "c20_t-5"], {"c": 20, "t": -5}),
        (["conc-10_temp-25", "conc-20_temp-30"], {"conc": 20, "temp": 30}),
        (["T=-5", "T=-20"], {"T": -20}),
        (["A1", "B12"], {"row": "B", "column": 12}),
        (["10mM", "20mM", "control"], {"mM": None}),
        (["water", "ethanol"], {}),
    ],
)
def test_folder_names_give_variables(names, last):
    assert variables_in(names)[names[-1]] == last


def test_folders_are_named_below_what_the_sources_share(tmp_path):
    files = [str(write(tmp_path / "p" / name, "")) for name in ("a/x/1.png", "b/x/1.png", "2.png")]
    for sources in ([str(tmp_path / "p")], files):
        assert list(from_folders(files, sources).values) == ["a/x", "b/x", "p"]


def test_files_with_equal_settings_pool_and_mismatches_are_named(tmp_path):
    text = "Image;pH;Notes;µm/px\r\na;7,5;x;0,5\r\nb;7,5;y;0,25\r\nc;6;;\r\ngone;6;;\r\n"
    layout = from_table(["a.png", "b.png", "c.png", "d.png"], write(tmp_path / "c.csv", text))
    assert layout.values == {"pH=7.5": {"pH": 7.5}, "pH=6": {"pH": 6}}
    assert layout.places["b.png"] == ("pH=7.5", Setup(um_per_px=0.25))
    image, row = layout.mismatches
    assert (image.file, row.line, "'gone'" in row.cause) == ("d.png", 5, True)


def test_a_condition_column_joins_rows_and_drops_settings_that_differ(tmp_path):
    table = write(tmp_path / "c.csv", "well,condition,pH,day\nA1,acid,3,1\nA2,acid,3,2\n")
    assert from_table(["A1/1.png", "A2/1.png"], table).values == {"acid": {"pH": 3, "day": None}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,pH\nz,7\n", r"no row for any file, such as a\.png"),
        ("file,um_per_px\na,0\n", ":2: .*above 0"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(tmp_path, text, cause):
    with pytest.raises(SpecksError, match=cause):
        from_table(["a.png"], write(tmp_path / "c.csv", text))


def test_rows_for_folders_stand_alone_whatever_their_files_are_called(tmp_path):
    table = write(tmp_path / "c.csv", "well,pH\nA1,3\nB1,3\n")
    assert list(from_table(["A1/1.png", "B1/1.png"], table).values) == ["A1", "B1"]
