"""All that touches kafka-python."""
