"""What needs torch: devices, the training loop, running networks on tiles, and domain-adversarial training."""
