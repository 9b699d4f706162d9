import pytest

from gamepay_cli.readers import limits


@pytest.fixture(autouse=True)
def _in_an_empty_folder(gamepay):
    pass


@pytest.fixture
def small_blocks(monkeypatch):
    """Cuts even a small file into many partitions."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 256)
    monkeypatch.setattr(limits, "BATCH_ROWS", 20)
