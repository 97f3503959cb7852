"""Published models, from the Hugging Face Hub or its local cache."""

from pathlib import Path

import huggingface_hub
import pytest


def download(name: str, needed: str = "model.safetensors") -> Path:
    """The folder, with its small files and `needed`. Skips the test if they cannot be had."""
    try:
        folder = Path(huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", needed]))
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    if not (folder / needed).exists():
        pytest.skip(f"{name} cannot be downloaded, and the cache lacks its {needed}")
    return folder
