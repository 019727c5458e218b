"""Training, checking and distilling models, and tile datasets for users' own training."""
