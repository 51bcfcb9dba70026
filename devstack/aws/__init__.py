"""A fake AWS: moto behind a proxy that enforces IAM, and Lambda, its triggers and API Gateway."""
