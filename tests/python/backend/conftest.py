import pytest
import torch


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def dumps(tmp_path, monkeypatch):
    """Gives a function that lists the folders of frit's compiles so far."""
    monkeypatch.setenv("FRIT_DUMP_DIR", str(tmp_path))
    return lambda: sorted(tmp_path.iterdir())
