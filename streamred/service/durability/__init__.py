"""The journal and the snapshots, and recovery from them."""
