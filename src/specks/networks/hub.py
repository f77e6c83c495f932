"""What every download from Hugging Face needs first."""

_LONGEST_WAIT_S = 86_400


def limit_hub_timeout() -> None:
    """Some mirrors are used with an HF_HUB_ETAG_TIMEOUT of decades, which overflows a wait."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_S)
