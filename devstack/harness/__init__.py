"""Starting real programs, for tests and benchmarks."""
