"""The whole pipeline on loopback: real Lambda handlers and real SDK workers, with stand-ins for AWS and RunPod."""
