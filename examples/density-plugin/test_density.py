from stainsvc.methods.contract import NormalizerContract


class TestDensity(NormalizerContract):
    method = "density"
