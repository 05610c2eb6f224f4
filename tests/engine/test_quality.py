import pytest

from benchmarks import quality


@pytest.mark.parametrize("find", [quality.reduced, quality.streamed])
def test_the_default_keeps_the_causal_sensors(find):
    kept, length = quality.causes_kept(find)
    assert kept >= 0.9 * quality.CAUSAL * quality.SEEDS
    assert length < quality.SENSORS / 4
