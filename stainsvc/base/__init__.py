"""Errors, files, threads and records: what every other package stands on."""
