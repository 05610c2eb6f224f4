"""Compiled kernels: their decorator, vector operations and threads."""
