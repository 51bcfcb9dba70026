"""A stand-in for RunPod serverless: its job API, its worker protocol, and workers as local processes."""
