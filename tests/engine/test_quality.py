import pytest

from streamred import Reducer, reduce
from testkit import planted

GROUP = 100


def reduced(lo, hi, labels):
    return reduce((lo, hi), labels, names=range(lo.shape[1]))


def streamed(lo, hi, labels):
    reducer = Reducer(map(str, range(lo.shape[1])), alpha=0.8)
    for start in range(0, len(labels), GROUP):
        reducer.add(*(column[start : start + GROUP] for column in (lo, hi, labels)))
    return reducer.summary()


@pytest.mark.parametrize("find", [reduced, streamed])
def test_the_default_keeps_the_causal_sensors(find):
    kept, length = planted.causes_kept(find)
    assert kept >= 0.9 * planted.CAUSAL * planted.SEEDS
    assert length < planted.SENSORS / 4
