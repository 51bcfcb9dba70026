"""Building, publishing and reporting a finished result."""
