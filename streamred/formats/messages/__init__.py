"""Kafka messages to objects, and back."""
