"""Finding, reading and sampling slides."""
