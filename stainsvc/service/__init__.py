"""The service: settings, submitting, watched folders and the HTTP API."""
