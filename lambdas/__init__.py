"""The AWS Lambda functions: one module each, and the stores that they share."""
