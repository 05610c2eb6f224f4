"""How well a reduct predicts, and questions about a fixed table."""
