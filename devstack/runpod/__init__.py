"""A fake RunPod Serverless: its job API, its worker protocol, and workers as local processes."""
