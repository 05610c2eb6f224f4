"""Pickles from release 0.1.0 look for these classes here."""

from streamred.model.results import Change, Evidence, Summary

__all__ = ["Change", "Evidence", "Summary"]
