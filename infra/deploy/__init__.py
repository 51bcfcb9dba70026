"""`make deploy`, `make diff`, `make destroy` and `make key`: all that happens outside CloudFormation."""
