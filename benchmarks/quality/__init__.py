"""How useful the answers are, beside those of other methods."""
