"""The page in a real browser, against a real daemon."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from testkit.command import STREAMRED
from testkit.planted import plant, write_csv
from testkit.scrape import get
from testkit.servers import LOOPBACK, wait_until
from tests.service.web.rig import daemon, finished, lines, served
from tests.support.plant import Plant
from tests.support.pump import COST, SENSORS, SPARES, Pump

expect.set_options(timeout=60_000)

TABLE = '../<b>泵</b>?a=1&b#"%41/'
MARKED = {
    "flow": "<script>alert(1)</script>",
    "heat": '"><img src=x onerror=alert(2)>',
    "casing": "</title></svg><u>{{7*7}}",
    "s1": "a%20b &amp;\nc+d",
    "leak": "<marquee>'leak",
}
FLOW, HEAT, CASING, ODD, LEAK = MARKED.values()
TOKEN = "sesame-0123456789-ключ"
PHONE = {"width": 360, "height": 700}


def marked(rows):
    for row in rows:
        row |= {"id": f"<i>{row['id']}", "decision": MARKED.get(row["decision"], row["decision"])}
        yield {MARKED.get(field, field): value for field, value in row.items()}


def pump_table(names=()):
    names = dict(names)
    return {
        "input": {"file": "-"},
        "attributes": [names.get(name, name) for name in SENSORS],
        "cost": {names.get(name, name): cost for name, cost in COST.items()},
        "id": "id",
        "decision": "decision",
        "group": {"size": 150, "wait": "5s"},  # so a slow pipe cuts no group short
    }


def chips(tab, kind):
    return tab.locator(f"#{kind} li")


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_it_follows_a_pump_with_hostile_names_through_a_failure(tab, tmp_path):
    """The table is empty, learns, is asked, loses a sensor, is sent rubbish, and goes away."""
    pump = Pump()
    (tmp_path / "full.jsonl").write_bytes(lines(Pump().rows(50)))
    full = {"input": {"file": "full.jsonl"}, "decision": "decision", "max_objects": 10}
    with daemon(tmp_path, {TABLE: pump_table(MARKED), "full": full}) as running:
        tab.goto(f"{running.url}?table=full")
        expect(tab.locator("h1")).to_have_text("This table has stopped")
        expect(tab.locator("#advice")).to_contain_text("max_objects")
        tab.get_by_role("link", name="all tables").click()
        expect(tab.locator("tbody tr").first).to_contain_text("stopped")
        tab.get_by_role("link", name=TABLE).click()
        expect(tab.locator("#advice")).to_contain_text("fills in by itself")
        assert tab.title() == f"{TABLE} · streamred"
        tab.evaluate("window.isSameDocument = true")

        first = list(marked(pump.rows(600)))
        running.send(first)
        expect(tab.locator("h1")).to_have_text("You can unplug 6 of 8 sensors")
        expect(tab.locator(".facts")).to_contain_text("600 objects")
        assert chips(tab, "reduct").all_text_contents() == [FLOW, HEAT]
        assert chips(tab, "spare").all_text_contents() == [CASING, ODD, *SPARES[1:]]
        flow, heat = (tab.locator("#verdicts tbody tr").nth(row) for row in (0, 1))
        expect(flow).to_contain_text(re.compile(rf"essential.*recognise.*{LEAK}", re.DOTALL))
        expect(heat).to_contain_text("replaceable")
        expect(heat).to_contain_text(f"If it fails, use {CASING}")
        check_witness(tab, first)

        # By keyboard alone, and the form is left half filled.
        boxes = tab.get_by_role("checkbox")
        boxes.first.focus()
        for key in "Tab", "Space", "Tab", "Tab", "Space", "Enter":
            tab.keyboard.press(key)
        answer = tab.locator("#answer h3")
        expect(answer).to_contain_text(f"the table would take up {CASING}")
        assert ODD in answer.text_content()
        top = tab.evaluate("document.activeElement.getBoundingClientRect().top")

        later = list(marked(pump.rows(900, out=["heat"])))
        running.send(later)
        expect(chips(tab, "silent")).to_have_text([HEAT])
        expect(chips(tab, "reduct")).to_have_text([FLOW, CASING])
        expect(tab.locator("#advice")).to_contain_text(f"{HEAT} stopped arriving while in")
        expect(tab.locator("#chosen")).to_contain_text(f"{HEAT} has fallen silent")
        expect(tab.locator("#timeline line.cut")).to_have_count(1)
        expect(tab.locator("#timeline line.main")).to_have_count(2)
        check_witness(tab, first + later)
        focused = tab.locator(":focus")
        assert focused.is_checked() and focused.locator("..").text_content() == ODD
        assert abs(focused.bounding_box()["y"] - top) < 50  # though much has changed above it
        expect(answer).to_contain_text(f"the table would take up {CASING}")

        tab.locator("#choice a").last.click()
        expect(tab.locator("#chosen h3")).to_contain_text("Version 1,")
        assert not tab.locator("#page").locator("script, img, u, i, marquee").count()
        tab.set_viewport_size(PHONE)
        assert fits(tab)

        running.send({**row, FLOW: [2, 1]} for row in marked(pump.rows(900)))
        expect(tab.locator("h1")).to_have_text("Most of the input is rejected")
        expect(tab.locator("#advice")).to_contain_text("mostly as reversed")
        assert not chips(tab, "spare").count() and tab.locator("#offline").is_hidden()
    expect(tab.locator("#offline")).to_be_visible()
    assert tab.evaluate("window.isSameDocument")


def check_witness(tab, rows):
    """The first pair's classes and values are those that were sent, and they are drawn apart."""
    card, sent = tab.locator("#chosen article").first, {row["id"]: row for row in rows}
    one, one_class, other, other_class = card.locator(".key bdi").all_text_contents()
    assert [sent[one]["decision"], sent[other]["decision"]] == [one_class, other_class]
    attribute, *values = card.locator(".apart bdi").all_text_contents()
    pair = [sent[one][attribute], sent[other][attribute]]
    for text, interval in zip(values, pair, strict=True):
        assert [float(bound) for bound in text.split(" to ")] == pytest.approx(interval)
    starts = [line.bounding_box()["x"] for line in card.locator(".apart line").all()]
    assert (starts[0] < starts[1]) == (pair[0] < pair[1])


@pytest.mark.slow
def test_a_token_shows_values_and_is_left_nowhere(tab, tmp_path):
    addresses = []
    tab.on("request", lambda request: addresses.append(request.url))
    rows = list(Pump().rows(300))
    with daemon(tmp_path, {"pump": pump_table()}, token=TOKEN) as running:
        running.send(rows)
        tab.goto(running.url)
        field, drawn = tab.locator("#token"), tab.locator("#chosen .apart")
        field.fill("wrong")
        with tab.expect_response(lambda response: "?" in response.url):
            pass  # an update comes while it is half filled
        field.press("Enter")
        expect(tab.locator("#unlock")).to_contain_text("That is not the token")
        assert not drawn.count()

        field.fill(TOKEN)
        field.press("Enter")
        expect(drawn).to_have_count(2)
        check_witness(tab, rows)
        tab.reload()
        expect(drawn).to_have_count(2)
        assert "sesame" not in tab.content() + "".join(addresses) + running.log.read_text()
        assert not tab.context.cookies()
        tab.get_by_role("button", name="Hide values").click()
        expect(drawn).to_have_count(0)
        expect(tab.locator("#unlock")).to_contain_text("values are hidden")


@pytest.mark.slow
def test_a_thousand_attributes_and_a_hundred_tables_stay_usable(tab, tmp_path):
    write_csv(tmp_path / "wide.csv", *plant(600, 1000, classes=2))
    wide = finished(tmp_path / "wide.csv", "t0", size=600)
    monitors = {f"t{number}": wide if number < 90 else None for number in range(100)}
    with served(monitors) as port:
        tab.set_viewport_size(PHONE)
        tab.goto(f"http://{LOOPBACK}:{port}/")
        assert tab.locator("tbody tr").count() == 100 and fits(tab)
        tab.get_by_role("link", name="t0").click()
        tab.wait_for_url("**/?table=t0")
        expect(tab.locator("#verdicts tbody tr")).to_have_count(1000)
        assert fits(tab)
        assert tab.locator("#verdicts tbody tr:visible").count() == 30
        tab.locator("#question summary").click()
        last = tab.get_by_role("checkbox").last
        last.check()
        monitors["t0"].lag = 4321
        expect(tab.locator(".facts")).to_contain_text("lag 4,321")
        assert last.is_visible() and last.is_checked()

        tab.get_by_role("button", name="Live").click()
        monitors["t0"].lag = 7
        tab.get_by_role("button", name="Work it out").click()
        expect(tab.locator("#answer")).to_contain_text("Nothing would change")
        tab.wait_for_timeout(1000 * float(tab.locator("#foot").get_attribute("data-refresh")) + 500)
        assert "lag 4,321" in tab.locator(".facts").text_content()
        tab.get_by_role("button", name="Paused").click()
        expect(tab.locator(".facts")).to_contain_text("lag 7")


def test_an_update_that_is_on_its_way_does_not_change_a_paused_page(tab, tmp_path):
    (tmp_path / "pump.jsonl").write_bytes(lines(Pump().rows(50)))
    monitor, held = finished(tmp_path / "pump.jsonl", decision="decision"), []
    monitor.lag = 4321
    with served({"t": monitor}) as port:
        tab.route(lambda url: "?" in url, lambda route: held.append(route))
        tab.goto(f"http://{LOOPBACK}:{port}/")
        wait_until(lambda: tab.title() and held, "an update")  # a call lets Playwright's events in
        tab.get_by_role("button", name="Live").click()
        monitor.lag = 7
        with tab.expect_request_finished() as update:
            held[0].continue_()
        assert "lag 7" in update.value.response().text()
        tab.wait_for_timeout(500)  # in which nothing may happen
        assert "lag 4,321" in tab.locator(".facts").text_content()


@pytest.fixture
def deployment(broker, tmp_path):
    with Plant(broker, tmp_path, tables=2, window=None, max_objects=60) as two_tables:
        yield two_tables


@pytest.mark.slow
def test_a_fleet_says_who_has_a_table_and_when_it_stops(tab, deployment):
    instances = {}
    for name in "east", "west":
        deployment.config["fleet"] = {"instance": name}
        instances[name] = deployment.start(instance=name)
    east = instances["east"]
    east.wait(lambda: all(len(i.tables("running")) == 1 for i in instances.values()), "a share")
    [here], [there] = (instance.tables("running") for instance in instances.values())
    tab.goto(f"http://{LOOPBACK}:{east.port}/")
    expect(tab.locator(f"#table-{there}")).to_contain_text("This table is on west")
    expect(tab.locator(f"#table-{here} [data-label=owner]")).to_have_text("east")

    tab.get_by_role("link", name=here).click()
    expect(tab.locator("h1")).to_have_text("This table holds no objects yet")
    deployment.feed(30)
    expect(tab.locator(".facts")).to_contain_text("lag 0")
    expect(tab.locator("#choice a").first).to_be_visible()
    deployment.feed(200)
    expect(tab.locator("h1")).to_have_text("This table has stopped")
    expect(tab.locator("#advice")).to_contain_text("max_objects")
    assert not tab.locator("#question, #spare, .comparison").count()


@pytest.mark.slow
def test_the_demo_serves_its_page_until_it_is_stopped(tab):
    with subprocess.Popen(
        [*STREAMRED, "demo", "--serve"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            url = next(line for line in demo.stdout if "http://" in line).split()[-1]
            tab.goto(url)
            expect(tab.locator(".facts")).to_contain_text("1,092 objects")
            next(line for line in demo.stdout if "Ctrl-C" in line)
            shown = json.loads(get(int(url.split(":")[2].strip("/")), "/tables/weather")[1])
            expect(chips(tab, "reduct")).to_have_text(shown["reduct"])
            expect(tab.locator("#choice a")).to_have_count(shown["version"])
            assert tab.locator(".chart polyline.main").bounding_box()["width"] > 500
            light = tab.evaluate("getComputedStyle(document.body).backgroundColor")
            tab.emulate_media(color_scheme="dark")
            expect(tab.locator("body")).not_to_have_css("background-color", light)
        finally:
            demo.terminate()
    assert demo.returncode == 0
