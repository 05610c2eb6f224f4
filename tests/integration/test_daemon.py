"""One daemon that logs in over TLS, and all that an operator and a subscriber see of it."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import jsonschema
import pytest
import yaml

from streamred.sample import WEATHER
from testkit.broker import PASSWORD
from testkit.command import STREAMRED, Daemon, streamred, write_config
from testkit.programs import program
from testkit.scrape import get, scrape
from testkit.servers import free_port, unique, wait_until

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/events.md").read_text()
SCHEMA = json.loads((ROOT / "docs/event.schema.json").read_text())
ATTRIBUTES = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "pressure", "visib"]
DAYS = len(WEATHER.read_text().splitlines()) - 1


def weather_table(topic):
    route = {"input": {"topic": topic}, "output": {"topic": unique("reducts")}}
    return route | {"attributes": ATTRIBUTES, "decision": "weather", "id": "id"}


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture(scope="module")
def weather(broker, tmp_path_factory):
    topic = broker.topic("readings", partitions=3)
    table = weather_table(topic) | {"alpha": 0.8, "group": {"size": 50, "wait": "200ms"}}
    config = write_config(
        tmp_path_factory.mktemp("weather"),
        kafka=broker.secure_client,
        tables={"weather": table},
        snapshots={"every": "1s"},
    )
    broker.send(topic, [b"not JSON"], partition=0)
    streamred("send", WEATHER, "--config", config)
    with Daemon(config, "--log-level", "debug") as daemon:
        now = daemon.wait_for("weather", DAYS)
        output = table["output"]["topic"]

        def published():
            records = broker.read(output)
            return len(records) == now["version"] and records

        records = wait_until(published, "the last event")
        events = [json.loads(record.value) for record in records]
        assert len(events) > 2
        yield SimpleNamespace(
            config=config, daemon=daemon, now=now, output=output, records=records, events=events
        )


def test_real_events_and_the_manuals_example_follow_the_schema(weather):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for event in *weather.events, json.loads(example("json")):
        jsonschema.validate(event, SCHEMA)
        assert event.keys() == SCHEMA["properties"].keys() - {
            "label_offsets",
            "readings",
            "resolution",
            "silent",
        }
    jsonschema.validate(weather.now, SCHEMA)


def test_the_manual_lists_the_real_headers(weather, broker):
    [letter] = broker.read(f"{weather.output}.rejected")
    assert letter.value == b"not JSON"
    for name, _ in weather.records[0].headers + letter.headers:
        assert f"`{name}`" in MANUAL


def test_the_manuals_python_subscriber_runs(weather, broker):
    code = example("python").replace("localhost:9092", broker.address)
    command = [sys.executable, "-c", code.replace("pump-reducts", weather.output)]
    expected = [f"version {e['version']}: keep {e['reduct']}\n" for e in weather.events]
    assert first_lines(command, len(expected))[0] == expected
    assert len(code.splitlines()) <= 10


def test_the_manuals_kcat_subscriber_runs(weather, broker):
    line = example("sh").replace("localhost:9092", broker.address)
    name, *arguments = line.replace("pump-reducts", weather.output).split()
    printed = subprocess.check_output([program(name), *arguments], timeout=60)
    assert [json.loads(line) for line in printed.splitlines()] == weather.events


def first_lines(command, count):
    """What a command that never ends prints first, and its exit code after Ctrl-C."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        with ThreadPoolExecutor() as pool:
            lines = pool.submit(lambda: [process.stdout.readline() for _ in range(count)])
            wait([lines], timeout=60)
            process.send_signal(signal.SIGINT)
        return lines.result(), process.wait(60)


def test_watch_shows_the_events_and_ends_quietly(weather):
    arguments = ["watch", "--config", weather.config]
    lines, code = first_lines([*STREAMRED, *arguments], len(weather.events))
    assert ([json.loads(line) for line in lines], code) == (weather.events, 0)
    assert streamred(*arguments, "--until-end").stdout == "".join(lines)


def test_status_shows_the_table_and_reset_refuses_while_it_runs(weather):
    [row] = json.loads(streamred("status", "--config", weather.config, "--json").stdout)
    assert (row["version"], row["reduct"]) == (len(weather.events), weather.now["reduct"])
    assert (row["lag"], row["objects"]) == (0, DAYS)
    shown = streamred("status", "--config", weather.config).stdout
    assert re.search(r"weather .* running +0 +1,092", shown)
    reset = "reset", "--from", "end", "--config", weather.config
    assert "Aborted" in streamred(*reset, typed="n\n", code=1).stderr
    assert "is running on instance" in streamred(*reset, typed="y\n", code=1).stderr


def test_metrics_and_probes_agree_with_the_events(weather):
    port, last = weather.daemon.port, weather.events[-1]
    assert [get(port, path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
    assert json.loads(get(port, "/tables/weather")[1])["reduct"] == last["reduct"]
    wait_until(lambda: scrape(port, "weather")["last_snapshot_timestamp_seconds"], "a snapshot")
    series = scrape(port, "weather")
    assert series["objects"] == series["objects_accepted_total"] == DAYS
    assert series["objects_rejected_total", "malformed"] == series["table_state", "running"] == 1
    assert series["reduct_version"] == series["reduct_changes_total"] == last["version"]
    assert series["event_delay_seconds_count"] == last["version"]
    assert series["groups_total"] == series["group_duration_seconds_count"] >= DAYS / 50
    assert series["dependency_ratio"] == pytest.approx(weather.now["dependency"])
    assert [a for a in ATTRIBUTES if series["attribute_selected", a]] == last["reduct"]
    assert series["accuracy_ratio", "reduct"] > series["accuracy_ratio", "chance"]
    wait_until(lambda: scrape(port, "weather")["consumer_lag_records", "0"] == 0, "no lag")
    metrics = get(port, "/metrics")[1]
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)


def test_prometheus_answers_every_panel_of_the_dashboard(weather, tmp_path):
    settings = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    settings["global"]["scrape_interval"] = "200ms"
    settings["rule_files"] = [str(ROOT / "deploy/prometheus/alerts.yaml")]
    settings["scrape_configs"][0]["static_configs"] = [
        {"targets": [f"127.0.0.1:{weather.daemon.port}"]}
    ]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    port = free_port()

    def answer(query):
        query = query.replace("$table", ".*").replace("$__rate_interval", "1m")
        status, body = get(port, f"/api/v1/query?{urlencode({'query': query})}")
        return status == 200 and json.loads(body)["data"]["result"]

    command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    with subprocess.Popen(command, cwd=tmp_path) as prometheus:
        try:
            wait_until(lambda: answer("count_over_time(streamred_objects[1m]) > 2"), "scrapes")
            panels = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
            queries = [target["expr"] for panel in panels for target in panel["targets"]]
            rules = (ROOT / "deploy/prometheus/alerts.yaml").read_text()
            for query in *queries, *re.findall(r"streamred_\w+", rules):
                # A scrape that outlasts its interval hides every series until the next one.
                wait_until(partial(answer, query), f"an answer to {query}")
        finally:
            prometheus.terminate()


def test_the_log_is_json_and_holds_no_password(weather):
    log = weather.daemon.log.read_text()
    assert PASSWORD not in log
    assert "weather" in {json.loads(line).get("table") for line in log.splitlines()}


def test_a_wrong_password_is_explained_and_not_shown(broker, tmp_path):
    kafka = broker.secure_client | {"sasl_plain_password": "mistyped-password"}
    config = write_config(tmp_path, kafka=kafka, tables={"weather": weather_table("unread")})
    shown = streamred("run", config, code=78).stderr
    assert "refused the login" in shown
    assert "mistyped-password" not in shown
    assert "Traceback" not in shown
