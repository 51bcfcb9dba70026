"""Text and layout analysis that needs no image."""
