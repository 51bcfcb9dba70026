"""The AWS Lambda functions, their steps and their stores. docs/architecture.md says which module does what."""
