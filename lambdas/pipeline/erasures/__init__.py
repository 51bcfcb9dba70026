"""Erasing a document wherever it is, and deleting a batch. `step.py` has the stages."""
