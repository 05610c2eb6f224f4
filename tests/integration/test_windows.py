"""Windows on the real broker. test_crashes.py has count windows and upserts under kill -9."""

import json
import random
import signal
import time

from tests.support.judge import ATTRIBUTES


def send(plant, items, timestamps):
    for number, (item, timestamp) in enumerate(zip(items, timestamps, strict=True)):
        value = json.dumps(item).encode()
        sent = plant.producer.send(plant.input(), value, None, [], number % 3, timestamp)
        sent.get(30)


def test_the_reduct_follows_a_new_cause_within_one_window(make_plant):
    plant, dice = make_plant(window={"objects": 60}), random.Random(4)

    def item(number):
        bits = {name: dice.randrange(2) for name in ATTRIBUTES}
        label = bits["a"] ^ bits["b"] if number < 100 else bits["e"] ^ bits["f"]
        return {"id": f"o{number}", "decision": label, **{n: [b, b] for n, b in bits.items()}}

    began = int(1000 * time.time()) - 1000
    send(plant, map(item, range(200)), range(began, began + 200))
    plant.run()
    plant.judge()
    reducts = {step["seen"]: step["reduct"] for step in plant.entries("step")}
    assert reducts[100] == ["a", "b"]
    assert reducts[160] == reducts[200] == ["e", "f"]


def test_an_age_window_per_class_survives_a_wild_time_and_a_kill(make_plant):
    plant = make_plant(window={"age": "30s", "per_class": True}, attributes=["a"])
    plant.config["snapshots"]["every"] = "1h"
    items = [{"id": str(n), "decision": "rare" if n < 3 else "usual", "a": n} for n in range(120)]
    began = 1000 * (int(time.time()) - 120)
    timestamps = [began + 1000 * second for second in range(120)]
    timestamps[50] += 3_000_000
    send(plant, items, timestamps)
    plant.start(fault="committed:9:kill").exits(-signal.SIGKILL)
    assert plant.run().logged("recovered")[0]["steps_replayed"] == 7
    assert [step["objects"] for step in plant.entries("step")[6:8]] == [33, 33]
    assert plant.stored().ids.tolist() == [str(n) for n in (*range(3), *range(90, 120))]
