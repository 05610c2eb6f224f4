"""Finds similar objects without comparing all pairs. It only filters; the exact test decides."""
