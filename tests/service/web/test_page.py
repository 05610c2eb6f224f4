"""What the server sends for the page, and to whom."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from starlette.requests import Request

from streamred.service.tables.monitor import Monitor
from streamred.service.web import budget
from streamred.service.web.access import Guard
from streamred.service.web.charts import Timeline
from testkit.scrape import get
from testkit.servers import LOOPBACK
from tests.service.web.rig import finished, lines, served
from tests.support.pump import COST, Pump

TOKEN = "0123456789abcdef"
ROWS = list(Pump().rows(300))


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "pump.jsonl"
    path.write_bytes(lines(ROWS))
    return finished(path, decision="decision", id="id", cost=COST)


def ask(port, *headers, path="/", version="1.1"):
    """The whole response, to a request with exactly these headers."""
    with socket.create_connection((LOOPBACK, port), timeout=30) as client:
        client.sendall("\r\n".join([f"GET {path} HTTP/{version}", *headers, "", ""]).encode())
        with client.makefile(encoding="utf-8") as response:
            return response.read()


def shows_values(pump, response):
    name = pump.answers.witnesses["flow"].objects[0][0]
    lo, _ = next(row for row in ROWS if row["id"] == name)["flow"]
    assert "You can unplug 6 of 8" in response
    assert (f"{lo:.12g} to " in response) == ("comparison" in response)
    return "comparison" in response


def test_without_a_token_only_a_browser_on_this_machine_sees_values(pump):
    local = ["Host: localhost:9464", "Host: 127.0.0.1", "Host: [::1]:80", "Host: LOCALHOST"]
    names = [
        "example.com",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "x@localhost",
        "[",
        "",
    ]
    proxies = ["Forwarded: for=a", "X-Forwarded-For: a", "X-Forwarded-Host: a", "Via: 1.1 a"]
    with served({"t": pump}) as port:
        assert all(shows_values(pump, ask(port, host)) for host in local)
        hidden = [ask(port, f"Host: {name}") for name in names]
        hidden += [ask(port, local[0], header) for header in proxies]
        hidden += [ask(port, local[0], version="1.0")]
        hidden += [ask(port, "Host: a", f"Authorization: Bearer {TOKEN}")]
        hidden += [ask(port, "Host: a", path="/?version=1&failed=flow")]
        assert not any(shows_values(pump, response) for response in hidden)
        assert all("set <code>http.token" in response for response in hidden)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_a_server_on_any_other_address_trusts_no_host(address):
    scope = {"type": "http", "http_version": "1.1", "headers": [(b"host", b"localhost")]}
    assert Guard("::1", None).access(Request(scope)) == "granted"
    assert Guard(address, None).access(Request(scope)) == "not_local"


def test_a_token_is_needed_everywhere_and_never_taken_from_the_address(pump):
    with served({"t": pump}, TOKEN) as port:
        shown = ask(port, "Host: plant.example.com", f"Authorization: Bearer {TOKEN}")
        assert shows_values(pump, shown) and TOKEN not in shown
        assert "cache-control: no-store" in shown
        assert "default-src 'none'" in shown and "unsafe" not in shown
        wrong = [f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", "Bearer", "Bearer é", f"Basic {TOKEN}"]
        hidden = [ask(port, "Host: localhost", f"Authorization: {value}") for value in wrong]
        hidden += [ask(port, "Host: localhost", path=f"/?token={TOKEN}")]
        assert not any(shows_values(pump, response) for response in hidden)


def test_a_question_needs_no_script_and_a_bad_one_is_explained(pump):
    says = {
        "failed=heat": "the table would take up <bdi>casing",
        "failed=flow": "would be recognised far less often",
        "failed=s1&failed=s2": "Nothing would change",
        "failed=flwo": "is not an attribute",
        "ask=": "Tick at least one",
        "version=%3Cx": "not among those kept",
        "table=%3Cx&failed=heat": "no table named <b><bdi>&lt;x",
    }
    with served({"t": pump}) as port:
        for query, text in says.items():
            code, page = get(port, f"/?{query}")
            assert text in page and code == (404 if "table" in query else 200)


def test_each_state_says_what_to_do():
    states = "recovering", "waiting", "stopped", "running"
    monitors = {state: Monitor(state) for state in states} | {"away": None, "orphan": None}
    for state in states:
        monitors[state].enter(state, "the <reason>" if state in ("waiting", "stopped") else None)
    says = [
        "being loaded",
        "keeps trying",
        "has stopped",
        "streamred send",
        "on <bdi>west",
        "status",
    ]
    fleet = {"owners": lambda: {"away": "west"}, "instance": lambda: "east"}
    with served(monitors, reload_problem="line 3 is <odd>", **fleet) as port:
        for name, text in zip(monitors, says, strict=True):
            code, page = get(port, f"/?table={name}")
            assert code == 200 and text in page and "line 3 is &lt;odd&gt;" in page
            assert ("the &lt;reason&gt;" in page) == (name in ("waiting", "stopped"))
        assert "2 of 6 tables need attention" in get(port, "/")[1]


@pytest.mark.parametrize(("classes", "says"), [("ab", "does not yet show"), ("a", "same class")])
def test_labels_that_show_nothing_get_no_advice(tmp_path, classes, says):
    labels = np.random.default_rng(1).choice(list(classes), len(ROWS))
    rows = ({**row, "decision": str(label)} for row, label in zip(ROWS, labels, strict=True))
    (tmp_path / "t.jsonl").write_bytes(lines(rows))
    with served({"t": finished(tmp_path / "t.jsonl", size=300, decision="decision")}) as port:
        page = get(port, "/")[1]
    assert says in page and not any(word in page for word in ("Can go", "unplug", "Not needed"))


def test_a_slow_question_holds_up_no_probe_or_page_and_a_second_is_refused(pump, monkeypatch):
    began, may_end, answer = threading.Event(), threading.Event(), pump.answers.what_if

    def slow(failed):
        began.set()
        may_end.wait(30)
        return answer(failed)

    monkeypatch.setattr(pump.answers, "what_if", slow)
    monkeypatch.setattr(budget, "_PATIENCE_SECONDS", 0.2)
    with served({"t": pump}) as port, ThreadPoolExecutor() as pool:
        first = pool.submit(get, port, "/?failed=s1")
        assert began.wait(30)
        assert [get(port, path)[0] for path in ("/healthz", "/")] == [200, 200]
        assert "Too many questions" in get(port, "/?failed=s2")[1]
        may_end.set()
        assert "Nothing would change" in first.result()[1]


def test_work_beyond_the_budget_is_refused(monkeypatch):
    """Each piece seems to take two seconds, and the savings are worth six."""
    spent = iter(range(0, 1000, 2))
    clock = SimpleNamespace(thread_time=lambda: next(spent), monotonic=time.monotonic)
    monkeypatch.setattr(budget, "time", clock)
    monkeypatch.setattr(budget, "_PATIENCE_SECONDS", 0.2)
    done = []

    async def flood():
        limited = budget.Budget()
        for number in range(10):
            await limited.run(lambda number=number: done.append(number))

    with pytest.raises(budget.BusyError):
        asyncio.run(flood())
    assert done == [0, 1, 2, 3]


def test_the_timeline_has_each_stay_even_across_a_reset():
    history = [(100, "ab"), (200, "bc"), (100, "ac")]
    events = [
        SimpleNamespace(version=version, seen=seen, reduct=list(reduct))
        for version, (seen, reduct) in enumerate(history, 1)
    ]
    terms = Timeline(events, seen=300).terms
    assert [(name, [(t.start, t.end) for t in stays]) for name, stays in terms.items()] == [
        ("a", [(0, 25), (50, 100)]),
        ("c", [(25, 100)]),
        ("b", [(0, 50)]),
    ]
