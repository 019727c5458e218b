"""A client for the HTTP API."""

from stainsvc.service.client.routes import Client

__all__ = ["Client"]
