import json
import re
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from streamred.service.monitoring.metrics import Metrics
from streamred.service.web.server import serve
from testkit.scrape import get, scrape

AWKWARD = 'a/"b"\\ <泵>?%41/'


@pytest.fixture
def server():
    status = SimpleNamespace(
        unhealthy=lambda: None,
        unready=lambda: "no broker answers",
        tables=lambda: {AWKWARD: {"version": 7}},
    )
    metrics = Metrics()
    with serve("127.0.0.1", 0, metrics, status) as port:
        yield SimpleNamespace(port=port, metrics=metrics, status=status)


def test_probes_follow_the_status(server):
    assert get(server.port, "/healthz") == (200, "ok\n")
    assert get(server.port, "/readyz?verbose") == (503, "no broker answers\n")
    server.status.unready, server.status.unhealthy = server.status.unhealthy, server.status.unready
    assert [get(server.port, path)[0] for path in ("/healthz", "/readyz")] == [503, 200]


def test_tables_are_found_by_any_name(server):
    assert json.loads(get(server.port, "/tables")[1]) == {AWKWARD: {"version": 7}}
    assert json.loads(get(server.port, f"/tables/{quote(AWKWARD, safe='')}")[1]) == {"version": 7}
    assert [get(server.port, path)[0] for path in ("/tables/fans", "/x")] == [404] * 2


def test_head_other_methods_and_openmetrics(server):
    def ask(method, path, **headers):
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    code, headers, body = ask("HEAD", "/healthz/")
    assert (code, headers["Content-Length"], body) == (200, "3", b"")
    assert (headers["Server"], headers["X-Content-Type-Options"]) == ("streamred", "nosniff")
    assert ask("POST", "/healthz")[0] == 501
    assert ask("GET", "/metrics", Accept="application/openmetrics-text")[2].endswith(b"# EOF\n")


def test_series_start_at_zero_and_leave_with_their_table(server):
    moved, stays = (server.metrics.table(name, ["x\ny"], 9) for name in (AWKWARD, "fans"))
    series = scrape(server.port, AWKWARD)
    assert series["objects_rejected_total", "reversed"] == series["attribute_selected", "x\ny"] == 0

    moved.remove()
    server.metrics.state(AWKWARD, "standby")
    for table in moved, stays:  # a group or a snapshot may end after its table has moved
        table.group(0.1, 5, ["reversed"])
        table.lag({0: 3})
        table.snapshot(0.1, 1000)
    assert {key[0] for key in scrape(server.port, AWKWARD)} == {"table_state"}
    assert scrape(server.port, "fans")["objects_rejected_total", "reversed"] == 1


def test_the_manual_lists_exactly_the_metrics(server):
    served = re.findall(r"^# TYPE streamred_(\w+)", get(server.port, "/metrics")[1], re.MULTILINE)
    manual = (Path(__file__).parents[3] / "docs/reference/metrics.md").read_text()
    assert sorted(served) == sorted(re.findall(r"^\| `([a-z_]+)[`{]", manual, re.MULTILINE))
