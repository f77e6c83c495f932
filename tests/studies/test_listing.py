"""The model files that come with Specks for `specks models`."""

import json
import subprocess
import sys
from zipfile import ZipFile

import onnx
import pytest

from specks.errors import SpecksError
from specks.studies.listing import SHIPPED, Listing


def outline_of(archive):
    """The exporter may arrange a graph anew, but not its convolutions."""
    sizes = json.loads(archive.read("sizes.json"))
    graphs = (onnx.load_from_string(archive.read(name)).graph for name in sizes)
    layers = [sum(node.op_type == "Conv" for node in graph.node) for graph in graphs]
    return sizes, layers, archive.comment


def test_the_shipped_models_are_those_that_the_code_builds():
    fresh, shipped = ZipFile(Listing().exported()), ZipFile(SHIPPED)
    assert outline_of(shipped) == outline_of(fresh), "run scripts/untrained_models.py"


def test_the_default_listing_is_timed_without_pytorch():
    code = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, "models", "speck", "--json"])
    (speck,) = json.loads(printed)["models"].values()
    assert speck["inference_ms"] > 0
    assert speck["file_mb"] == pytest.approx(4e-6 * speck["parameters"], rel=0.05)


@pytest.mark.parametrize(
    "change", [{"classes": 9}, {"channels": 1}, {"size_wh": (64, 64)}, {"options": {"depth": 1}}]
)
def test_any_other_request_gets_its_own_models(change):
    assert Listing(["speck"], **change).costs()["speck"].gflops != pytest.approx(
        Listing(["speck"]).costs()["speck"].gflops, rel=1e-4
    )


def test_an_unknown_name_is_refused():
    with pytest.raises(SpecksError, match="unknown model"):
        Listing(["sizes.json"]).costs()
