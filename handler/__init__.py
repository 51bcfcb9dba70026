"""The RunPod worker. Start it with `python -m handler`."""
