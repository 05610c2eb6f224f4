"""References, judges and rigs that several test files use."""
