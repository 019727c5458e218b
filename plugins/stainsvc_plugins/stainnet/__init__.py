"""StainNet: a network of 1 x 1 convolutions that imitates a slower method (Kang and others, 2021)."""

from stainsvc_plugins.stainnet.method import StainNet

__all__ = ["StainNet"]
