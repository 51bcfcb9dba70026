"""AWS in memory, for runs that moto is too slow for. It knows only the calls that our functions make."""
