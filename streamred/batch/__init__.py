"""Whole-table work: the published algorithms, rules and verification."""
