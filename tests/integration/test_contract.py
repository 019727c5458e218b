"""The classical methods against the contract that plugin authors import."""

from stainsvc.methods.contract import NormalizerContract


class TestIcc(NormalizerContract):
    method = "icc"


class TestMacenko(NormalizerContract):
    method = "macenko"


class TestVahadane(NormalizerContract):
    method = "vahadane"


class TestReinhard(NormalizerContract):
    method = "reinhard"
