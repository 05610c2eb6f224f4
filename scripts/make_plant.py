"""Make the readings and the maintenance log of the Compose file: python -m scripts.make_plant"""

import gzip
from pathlib import Path

import pandas as pd

from testkit import telemetry

PLANT = Path(__file__).parents[1] / "deploy" / "compose" / "plant"
MACHINES, SECONDS, SCAN_SECONDS = 6, 3 * 3600, 15
START = 1_735_689_600  # 2025-01-01

if __name__ == "__main__":
    scans, log = telemetry.plant(MACHINES, SECONDS, start=START)
    scans = scans[scans["time"] % SCAN_SECONDS == 0].round(2)
    # The table is to learn the faults from the log, so the readings do not give them away.
    lines = (line + b"\n" for line in telemetry.telegraf_messages(scans.assign(state="running")))
    (PLANT / "telemetry.jsonl.gz").write_bytes(gzip.compress(b"".join(lines), mtime=0))
    times = {edge: pd.to_datetime(log[edge], unit="s") for edge in ("start", "end")}
    log.assign(**times).to_csv(PLANT / "maintenance.csv", index=False, date_format="%FT%TZ")
