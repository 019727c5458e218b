"""What `resflow` and `dcgmm` share: a network sorts pixels into tissue classes, and each class is recoloured."""
