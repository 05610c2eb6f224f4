"""Which of a table's reducts to prefer."""
