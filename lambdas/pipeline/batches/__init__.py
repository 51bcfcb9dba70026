"""Batches: reading every file under an S3 prefix. Start at `step.py`."""
