"""DCGMM: a deep convolutional Gaussian mixture (Zanjani, Zinger, Bejnordi, van der Laak and de With, 2018)."""

from stainsvc_plugins.dcgmm.method import Dcgmm

__all__ = ["Dcgmm"]
