"""StainCUT: contrastive unpaired translation between two labs (Gutiérrez Pérez, Otero Baguer and Maass, 2022)."""

from stainsvc_plugins.staincut.method import StainCut

__all__ = ["StainCut"]
