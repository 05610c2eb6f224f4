"""Findings for people: the report's page, and the words and drawings that others share."""
