"""Files and frames to objects."""
