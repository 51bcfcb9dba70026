"""How many workers RunPod may run for a model. Nothing here calls AWS or reads a clock, so it can be simulated."""
