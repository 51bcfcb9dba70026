"""The steps of `Dockerfile.worker`. They are code, so that tests can run them without Docker."""
