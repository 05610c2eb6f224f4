"""Core values and decision rules."""
