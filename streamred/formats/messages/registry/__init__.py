"""Messages in the framing of Confluent's Schema Registry."""
