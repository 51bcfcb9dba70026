"""Stand-ins for AWS: moto behind a gate, Lambda, its triggers, and API Gateway."""
