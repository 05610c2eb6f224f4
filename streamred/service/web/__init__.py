"""The HTTP endpoints, and the live page."""
