"""The HTTP API. docs/api.md is its manual."""
