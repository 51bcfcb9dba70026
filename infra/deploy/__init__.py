"""`make deploy` and an operator's other commands: all that happens outside CloudFormation."""
