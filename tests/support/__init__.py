"""Real servers for tests, benchmarks and trials. Each listens on loopback only."""
