import pytest


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "d[1].csv"  # which must not be taken for a glob
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("nearfit.io.text.BLOCK_CHARS", 4)
