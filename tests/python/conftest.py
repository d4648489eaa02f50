import pytest


@pytest.fixture(autouse=True, scope="session")
def scratch_cache(tmp_path_factory):
    """Every run starts cold, and leaves the user's own cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("FRIT_CACHE_MB", raising=False)
        yield
