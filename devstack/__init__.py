"""The whole pipeline on loopback: real Lambda handlers and real SDK workers, with a fake AWS and a fake RunPod."""
