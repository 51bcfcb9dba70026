"""A run: local files are read into result folders, on this machine or by a deployment."""
