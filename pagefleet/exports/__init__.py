"""Writing a result in each export format. `writing.py` maps a format to its writer."""
