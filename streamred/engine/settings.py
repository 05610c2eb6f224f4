"""Pickles from release 0.1.0 look for these classes here."""

from streamred.model.settings import Settings, Window

__all__ = ["Settings", "Window"]
