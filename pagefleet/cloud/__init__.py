"""What the stack, its functions and the commands share about a deployment."""
