"""One module per library that reads slides."""
