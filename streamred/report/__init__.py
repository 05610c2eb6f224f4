"""One page that shows how to choose α and a tolerance, and what each attribute buys."""
