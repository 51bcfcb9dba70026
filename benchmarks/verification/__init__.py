"""How well verification finds a served model's mistakes, and what it costs. See docs/verification.md."""
