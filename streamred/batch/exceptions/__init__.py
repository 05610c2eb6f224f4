"""The objects that a reduct leaves in doubt, and which labels to check first."""
