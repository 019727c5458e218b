"""`stainsvc doctor`: checking an installation, without changing it."""
