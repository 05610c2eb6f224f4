from contextlib import ExitStack

import pytest

from tests.support.plant import Plant


@pytest.fixture
def make_plant(broker, tmp_path_factory):
    with ExitStack() as plants:
        yield lambda **settings: plants.enter_context(
            Plant(broker, tmp_path_factory.mktemp("plant"), **settings)
        )


@pytest.fixture
def plant(make_plant):
    return make_plant()
