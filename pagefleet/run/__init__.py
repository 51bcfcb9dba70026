"""A run: files of this machine are read, here or at a deployment, into result folders."""
