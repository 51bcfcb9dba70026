"""Scaling the fleet and submitting pages to RunPod."""
