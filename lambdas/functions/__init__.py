"""The Lambda entry points. Each parses its event, calls the pipeline, and answers."""
