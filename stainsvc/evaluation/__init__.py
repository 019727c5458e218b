"""Measuring which method helps: metrics, statistics and reports."""
