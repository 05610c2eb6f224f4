"""Questions to a deployment from outside the daemon. They change nothing."""
