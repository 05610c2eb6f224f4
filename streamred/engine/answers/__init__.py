"""Questions to a table, answered from a sample of it on whichever thread asks."""
