from contextlib import ExitStack

import pytest

from tests.support.plant import Plant


@pytest.fixture
def make_plant(request, tmp_path_factory):
    """Plants on the shared broker, or on `own_broker` if the test asks for that too."""
    private = "own_broker" in request.fixturenames
    broker = request.getfixturevalue("own_broker" if private else "broker")
    with ExitStack() as plants:
        yield lambda **settings: plants.enter_context(
            Plant(broker, tmp_path_factory.mktemp("plant"), **settings)
        )


@pytest.fixture
def plant(make_plant):
    return make_plant()
