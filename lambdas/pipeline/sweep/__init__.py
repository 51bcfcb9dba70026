"""Finding work that has stalled, and restarting it."""
