"""Compiled kernels: their decorator, vector operations, threads and the heap."""
