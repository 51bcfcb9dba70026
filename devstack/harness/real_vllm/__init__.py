"""The real vLLM on a CPU, as `make test-vllm` and `make bench-vllm` install it, and a tiny checkpoint for it."""
