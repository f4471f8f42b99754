import pytest

from floeberg.load import encoding


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few hundred rows span many blocks."""
    monkeypatch.setattr(encoding, "BLOCK_BYTES", 512)
