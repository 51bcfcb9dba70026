"""Running vLLM on this machine. The worker and `pagefleet serve` both run this code."""
