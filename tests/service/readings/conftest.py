import pytest

from tests.service.readings.mill import Mill


@pytest.fixture
def mill(rig):
    return Mill(rig)
