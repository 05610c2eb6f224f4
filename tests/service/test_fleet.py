"""How a newcomer without a fleet's name finds the fleet that has its tables."""

from types import SimpleNamespace

import pytest

from streamred.service import fleet
from streamred.service.names import journalled


@pytest.mark.parametrize(("state", "is_found"), [("owns", True), ("left", False)])
def test_a_live_fleet_that_has_yet_to_show_its_tables_is_waited_for(
    rig, monkeypatch, state, is_found
):
    config, name = rig.config(), "streamred.other.0123456789"
    [names] = journalled(config).values()
    shown = [{names.journal, "removed"}, set(), {names.journal}]  # before, in and after a rebalance

    def members(group):
        return [SimpleNamespace(instance="elder", subscribed=shown.pop(0))]

    newcomer = fleet.Fleet(config, SimpleNamespace(cluster=SimpleNamespace(members=members)), print)
    newcomer._holder = lambda _: SimpleNamespace(fleet=name, state=state)
    monkeypatch.setattr(fleet, "_RETRY_SECONDS", 0)
    assert newcomer._running_fleet(names) == (name if is_found else None)
    assert len(shown) == (0 if is_found else 2)
