"""What only the process of `stainsvc serve` does: starting, listening and sending webhooks."""
