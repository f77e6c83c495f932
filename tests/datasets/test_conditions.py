import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from specks.crystals.layout import from_table
from specks.datasets.conditions import read_conditions
from specks.errors import FileError

EXPECTED = {"A1": [0.5, 1200.0, "tap water"], "B2": [1.125, None, "ethanol, dry"]}


def table(tmp_path, text, sources=()):
    return read_conditions(write(tmp_path / "conditions.csv", text), sources)


@pytest.mark.parametrize(
    "text",
    [
        'well,salt,rate,solvent\nA1,0.5,1200,tap water\nB2,1.125,,"ethanol, dry"\n',
        "\ufeffWELL;Salt;Rate;Solvent\r\nA1;0,5;1.200;tap water\r\n;;;\r\nB2;1,125;n/a;ethanol, dry\r\n",
        'well,salt,rate,solvent\n,mg/ml,1/s,\nA1,0.5,1200,tap water\nB2,1.125,,"ethanol, dry"\n',
        "well;salt;rate;solvent\nunit;[%];;[-]\nA1;0,5;1200;tap water\nB2;1,125;;ethanol, dry",
        "sep=;\nwell;salt;rate;solvent\nA1;0,5;1\u00a0200;tap water\nB2;1,125;;ethanol, dry",
        "Screen 3, March\n\nsalt\trate\tfile name\tsolvent\n5.0E-1\t1,200\tA1\ttap water\n1.125\t\tB2\tethanol, dry\n",
        ',Screen 3,,,\n,,,,\n,well,salt,rate,solvent\n,A1 ,"0,5",1200,tap water\n,B2,"1,125",-,"ethanol, dry"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    read = table(tmp_path, text)
    assert {row.name: list(row.values.values()) for row in read.rows} == EXPECTED
    assert read.column("missing", "SALT") == read.columns[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file;rate\na;1.200\nb;300\n", r":2: 1.200 may be 1.2 or 1200"),
        ('file,rate\na,"1,200"\nb,300\n', r":2: 1,200 may be 1.2 or 1200"),
        ("file,salt\na,1\nb,2\nc,0,5\n", ":4: has more cells than the 2 headings"),
        ("file,salt\na,1\nA,2\n", ":3: gives 'A' other settings than line 2"),
        ("file,salt,Salt\na,1,2\n", ":1: has 2 columns called 'salt'"),
        ("file,salt,pH\na,1,7\n,2,7\n", ":3: has nothing under 'file'"),
        ("a,1\nb,2\n", ":1: has numbers where its row of headings should be"),
        ("", "needs a row of headings"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(FileError, match=cause):
        table(tmp_path, text)


@pytest.mark.parametrize("text", ["well,salt\nblank,none\nA1,2\n", "well,salt\nblank,none\n1,2\n"])
def test_a_first_row_that_names_something_is_no_row_of_units(tmp_path, text):
    assert table(tmp_path, text).rows[0].name == "blank"


def test_the_nearest_name_wins(tmp_path):
    text = "salt,what\n1,plate/A1\n2,a1\\odd\n3,C:\\Users\\kim\\B2\\x.png\n4,a1/odd.tif\n"
    sources = [
        tmp_path / name for name in ("plate/a1/1.png", "a1/odd.png", "b2/x.png", "a1/odd.tif")
    ]
    read = table(tmp_path, text, sources)
    assert read.name_column == "what"
    assert [read.row_for(source).values["salt"] for source in sources] == [1, 2, 3, 4]
    assert read.row_for(tmp_path / "other/a1/1.png") is None
    assert read.path(read.rows[1]) == tmp_path / "a1" / "odd"


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_any_numbers_come_back(tmp_path_factory, numbers, separator, mark):
    rows = [[f"f{n}", f"{number:.4f}".replace(".", mark)] for n, number in enumerate(numbers)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["file", "x"], *rows])
    read = table(tmp_path_factory.getbasetemp(), text.getvalue())
    assert [row.values["x"] for row in read.rows] == pytest.approx(numbers, abs=1e-4)


def screen_table(tmp_path, heading, *cells):
    rows = "".join(f"A{n},{n},{cell}\n" for n, cell in enumerate(cells))
    (tmp_path / "t.csv").write_text(f"folder,salt,{heading}\n{rows}", encoding="utf-8")
    return from_table([f"A{n}/a.png" for n in range(len(cells))], tmp_path / "t.csv")


@pytest.mark.parametrize("odd", ["#DIV/0!", "#WERT!", "about 10.5", "1O", "10 mM", "10²"])
def test_a_cell_that_would_turn_numbers_into_text_is_named(tmp_path, odd):
    with pytest.raises(FileError, match=f":3: '{odd}' under 'pH'"):
        screen_table(tmp_path, "pH", "7", odd, "")


@pytest.mark.parametrize("heading", ["Pixel size (µm/px)", "pixel size [um]", "Microns per pixel"])
def test_a_pixel_size_is_no_variable(tmp_path, heading):
    layout = screen_table(tmp_path, heading, "1.25", "\uff12.\uff15")
    assert [place.setup.um_per_px for place in layout.places.values()] == [1.25, 2.5]
    assert layout.variables == ["salt"]


@pytest.mark.parametrize("heading", ["Pixel size (nm)", "px/µm", "interval (min)", "depth_mm"])
def test_a_calibration_in_another_unit_is_named(tmp_path, heading):
    with pytest.raises(FileError, match="has a column"):
        screen_table(tmp_path, heading, "1", "2")


def test_unseen_differences_pool_and_a_change_of_case_is_named(tmp_path, caplog):
    layout = screen_table(tmp_path, "solvent", "é a", "e\u0301\u00a0a", "É a")
    assert [values["solvent"] for values in layout.values.values()] == ["é a", "é a", "É a"]
    assert "'é a' and 'É a' count as different" in caplog.text
