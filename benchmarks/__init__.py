"""Benchmarks. Each module is one command and prints a Markdown table."""
