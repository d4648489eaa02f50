"""Models that the first release wrote give the results that it gave. Their files never change."""

from pathlib import Path

import numpy as np
import pytest

import frit

FOLDER = Path(__file__).parent


@pytest.mark.parametrize(("name", "calls"), [("ops", 1), ("network", 2)])
def test_a_model_gives_the_same_results(name, calls):
    model = frit.load(FOLDER / f"{name}.frit")
    recorded = frit.load_safetensors(FOLDER / f"{name}.safetensors")
    frit.manual_seed(0)
    for call in range(calls):
        results = model(*[recorded.pop(f"{call} in {key}") for key in model.input_names])
        for position, result in enumerate(results):
            expected = recorded.pop(f"{call} out {position}")
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), position
            np.testing.assert_allclose(result, expected, 1e-5, 1e-5, err_msg=f"result {position}")
    assert not recorded
