"""The daemon: everything between the engine and the outside world."""
