"""Looking at slides from the server. Nothing here writes a file."""
