"""Supervised discretisation: numbers cut into ranges, which count as categories."""
