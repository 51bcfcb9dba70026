"""Generated pages and text, for tests and benchmarks."""
