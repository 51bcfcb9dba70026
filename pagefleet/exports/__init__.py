"""Writing a result in each export format. To add a format, start in `registry.py`, which lists the steps."""
