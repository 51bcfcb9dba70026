"""What can be told of a page before any engine reads it: where its ink is, which way is up, whether it is blank."""
