"""The rules, by the cause that each finds. None needs an exact solution.

Within a `Group`, findings are listed in this order. The order never decides which are shown.
"""

from pinntk.util.settings import Catalogue

RULES = Catalogue(
    __name__,
    {
        "not-finite": "not_finite:NotFinite",
        "trivial-solution": "trivial_solution:TrivialSolution",
        "inconsistent": "inconsistent:Inconsistent",
        "unidentifiable": "unidentifiable:Unidentifiable",
        "point-source": "point_source:PointSource",
        "rough-activation": "rough_activation:RoughActivation",
        "precision": "precision:Precision",
        "iterated-solve": "iterated_solve:IteratedSolve",
        "saturation": "saturation:Saturation",
        "unstable-step": "unstable_step:UnstableStep",
        "unknown-scale": "unknown_scale:UnknownScale",
        "small-step": "small_step:SmallStep",
        "poor-features": "poor_features:PoorFeatures",
        "capacity": "capacity:Capacity",
        "noise-floor": "noise_floor:NoiseFloor",
        "pole": "pole:Pole",
        "aliasing": "aliasing:Aliasing",
        "causality": "causality:Causality",
        "interface": "interface:Interface",
        "singularity": "singularity:Singularity",
        "units": "units:Units",
        "coarse-quadrature": "coarse_quadrature:CoarseQuadrature",
        "undersampling": "undersampling:Undersampling",
        "imbalance": "imbalance:Imbalance",
        "unmet-conditions": "unmet_conditions:UnmetConditions",
        "spectral-bias": "spectral_bias:SpectralBias",
    },
)
