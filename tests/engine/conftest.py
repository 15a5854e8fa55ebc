import pytest

from linkfit.design import design, sparse_rows


@pytest.fixture
def as_if_large(monkeypatch):
    """Call it to send small data down the large route: blocks, kernels and an eliminated factor."""

    def switch():
        monkeypatch.setattr(design, "SMALL_CELLS", 0)
        monkeypatch.setattr(design, "BLOCK_CELLS", 0)
        monkeypatch.setattr(design, "BLOCK_ROWS", 256)
        monkeypatch.setattr(sparse_rows, "ELIMINATED_LEVELS", 2)

    return switch
