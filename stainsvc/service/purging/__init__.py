"""Forgetting a slide, on request or after the retention period. docs/catalog.md says what goes and what stays."""
