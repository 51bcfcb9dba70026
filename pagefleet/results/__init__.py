"""Assembling, merging, loading and explaining document results."""
