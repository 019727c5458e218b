"""The service. What all its processes share is here, and each of their duties has a subpackage."""
