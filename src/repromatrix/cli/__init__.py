"""One file a command, and the one error boundary."""
