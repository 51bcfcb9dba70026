"""How many pages a second the pipeline can pass, on a model of AWS and RunPod. See docs/throughput.md."""
