"""The causes of a failure, in the order of their checks. None needs an exact solution."""

from pinntk.settings import Catalogue

RULES = Catalogue(
    __name__,
    {
        "trivial-solution": "trivial_solution:TrivialSolution",
        "rough-activation": "rough_activation:RoughActivation",
        "unstable-step": "unstable_step:UnstableStep",
        "unidentifiable": "unidentifiable:Unidentifiable",
        "units": "units:Units",
        "imbalance": "imbalance:Imbalance",
        "undersampling": "undersampling:Undersampling",
        "spectral-bias": "spectral_bias:SpectralBias",
    },
)
