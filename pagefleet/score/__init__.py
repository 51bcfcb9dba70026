"""Scoring results against the true text, and comparing models on it."""
