import pytest
from typer.testing import CliRunner

from streamred.cli.main import app
from streamred.config import loader
from tests.support.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


@pytest.fixture
def command(rig, monkeypatch):
    """Runs one in this process. Its configuration has the rig's table, but not its settings."""
    monkeypatch.setattr(loader, "load", lambda _: rig.config())

    def invoke(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)

    return invoke
