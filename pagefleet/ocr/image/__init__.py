"""Image analysis of a rendered page: where the print is, which way is up, and whether it is blank or smudged."""
