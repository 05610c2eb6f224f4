"""Snapshots: their format, and the folders and buckets that hold them."""
