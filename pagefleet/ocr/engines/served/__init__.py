"""The client for models behind an OpenAI-compatible server. What differs between models is a `ModelAdapter`.

A page goes through engine.py, page.py (fallback strategies), generation.py (continuations) and server.py (HTTP).
"""
