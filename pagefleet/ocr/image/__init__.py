"""What a page's ink tells without any model: where the print is, which way is up, whether it is blank or smudged."""
