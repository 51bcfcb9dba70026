"""Reading pages again, or not reading them twice."""
