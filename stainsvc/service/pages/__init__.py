"""The web pages: rendered on the server, from the same operations as the API."""
