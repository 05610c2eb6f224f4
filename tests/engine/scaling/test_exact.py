"""Where nothing is fitted, the exact reduct is still chosen to predict."""

import numpy as np
import pytest

from streamred import Reducer
from tests.engine.tables import names


@pytest.mark.parametrize("seed", range(3))
def test_categories_that_matter_only_together_are_preferred_to_noise(seed):
    """Each alone is as irrelevant as the noise, of which any ten also tell all rows apart."""
    codes = np.random.default_rng(seed).integers([9] * 12 + [2, 2], size=(400, 14)).astype(float)
    reducer = Reducer(names(14), categories=names(14))
    assert reducer.add(codes, codes, codes[:, 12] != codes[:, 13]).reduct == ["a12", "a13"]
