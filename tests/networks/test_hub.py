import pytest
from huggingface_hub import constants

from specks.errors import SpecksError
from specks.networks.backbones import TimmBackbone
from specks.networks.dinov2 import load_dinov2


@pytest.mark.parametrize(
    ("client", "fetch"),
    [
        ("specks.networks.dinov2.snapshot_download", lambda: load_dinov2(None, 1)),
        ("timm.create_model", lambda: TimmBackbone("resnet18", 3, imagenet=True)),
    ],
)
def test_a_download_gets_a_timeout_that_a_wait_accepts(monkeypatch, client, fetch):
    def download(*_, **__):
        raise OSError(f"waited for up to {constants.HF_HUB_ETAG_TIMEOUT} s")

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(client, download)
    with pytest.raises(SpecksError, match="waited for up to 86400 s"):
        fetch()
