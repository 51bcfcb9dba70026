"""The client that every served model shares. What differs between models is a `ModelAdapter`."""
