import ctypes
from pathlib import Path

import pytest

import frit


@pytest.fixture(autouse=True, scope="session")
def scratch_cache(tmp_path_factory):
    """Every run starts cold, and leaves the user's own cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("FRIT_CACHE_MB", raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def plain_eager():
    """The plain kernels are the oracle for compiled code, at every size."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRIT_COMPILED_EAGER", "0")
        yield


@pytest.fixture(autouse=True)
def seeded():
    frit.manual_seed(0)


@pytest.fixture
def planted_faults():
    """Makes this thread's compiles wrong, in the ways that tests/support/planted_faults.h lists."""
    path = Path(frit.__file__).parent.parent / "libfrit_planted_faults.so"
    if not path.exists():
        pytest.skip("faults can be planted only in the build folder")
    library = ctypes.CDLL(str(path))
    library.frit_set_faults(True)
    yield
    library.frit_set_faults(False)
