"""StainGAN: CycleGAN between two labs (Shaban, Baur, Navab and Albarqouni, 2019)."""

from stainsvc_plugins.staingan.method import StainGan

__all__ = ["StainGan"]
