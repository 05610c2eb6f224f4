"""Real servers and synthetic streams, shared by the tests, the benchmarks and the demo."""
