"""Files and messages become arrays here."""
