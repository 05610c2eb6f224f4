"""`rules` on a stored table."""

import json


def test_a_tables_rules_classify_its_exported_objects(rig, command, tmp_path):
    rig.send(80)
    rig.start(alpha="auto")
    file, saved = tmp_path / "t.csv", tmp_path / "rules.json"
    command("export", "--out", file)
    found, same = (
        json.loads(command("rules", *subject, "--test", file, "--save", saved, "--json").stdout)
        for subject in ([file], ["--table", "t"])
    )
    assert not found["certain"] and found["test"] == same["test"]
    assert len(command("predict", saved, file).stdout.splitlines()) == found["objects"] + 1
