"""`make deploy` and the other operator commands: every step that happens outside CloudFormation."""
