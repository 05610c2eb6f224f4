"""The objects that a table holds, and the rules by which they leave."""
