"""Jobs, pages, batches and messages, and the decisions about them. No I/O."""
