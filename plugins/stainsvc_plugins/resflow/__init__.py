"""The mixture of DCGMM with a residual flow as its classifier, as in the library stainlib."""

from stainsvc_plugins.resflow.method import Resflow

__all__ = ["Resflow"]
