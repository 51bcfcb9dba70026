"""The `pagefleet` command."""
