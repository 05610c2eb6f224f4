"""A real table to try things on. README.md, beside this file, describes and credits it."""

from pathlib import Path

WEATHER = Path(__file__).with_name("weather.csv")
