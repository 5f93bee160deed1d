"""How physics-informed neural networks train, explained by their neural tangent kernel.

Names load on first use, so importing pinntk is quick and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinntk import stax
    from pinntk.api.jobs import (
        Solution,
        analyse,
        compare,
        cure,
        diagnose,
        kernel_matrix,
        solve,
        spectrum,
        sweep,
    )
    from pinntk.api.load import load
    from pinntk.api.monitor import DeepXDEMonitor, Monitor
    from pinntk.api.result import Result
    from pinntk.api.table import Table
    from pinntk.errors import InputError, NoKernelError
    from pinntk.gp.gaussian_process import GaussianProcess
    from pinntk.gp.hyperparameters import fit
    from pinntk.interop.residuals import Residuals
    from pinntk.kernels.classical import (
        Function,
        Matern,
        Periodic,
        Polynomial,
        RandomFourier,
        SquaredExponential,
    )
    from pinntk.kernels.description import Prior
    from pinntk.kernels.finite import finite_kernel
    from pinntk.kernels.infinite import infinite_kernel
    from pinntk.networks.description import Network
    from pinntk.networks.model import as_model
    from pinntk.operators.functionals import concatenate
    from pinntk.operators.functions import functionals
    from pinntk.operators.named import bessel, diffusion, elasticity, helmholtz, schroedinger, wave
    from pinntk.problem.description import Term
    from pinntk.spectra.dynamics import dynamics
    from pinntk.spectra.proof import prove
    from pinntk.study.load import examples, load_study
    from pinntk.study.schema import Study
    from pinntk.training.description import Training

_NAMES = {
    "api.jobs": "Solution analyse compare cure diagnose kernel_matrix solve spectrum sweep",
    "api.result": "Result",
    "api.load": "load",
    "api.table": "Table",
    "errors": "InputError NoKernelError",
    "api.monitor": "DeepXDEMonitor Monitor",
    "interop.residuals": "Residuals",
    "study.schema": "Study",
    "study.load": "examples load_study",
    "problem.description": "Term",
    "networks.description": "Network",
    "networks.model": "as_model",
    "training.description": "Training",
    "operators.named": "bessel diffusion elasticity helmholtz schroedinger wave",
    "operators.functions": "functionals",
    "operators.functionals": "concatenate",
    "kernels.description": "Prior",
    "kernels.infinite": "infinite_kernel",
    "kernels.finite": "finite_kernel",
    "kernels.classical": "Function Matern Periodic Polynomial RandomFourier SquaredExponential",
    "spectra.dynamics": "dynamics",
    "gp.hyperparameters": "fit",
    "gp.gaussian_process": "GaussianProcess",
    "spectra.proof": "prove",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = [
    "DeepXDEMonitor",
    "Function",
    "GaussianProcess",
    "InputError",
    "Matern",
    "Monitor",
    "Network",
    "NoKernelError",
    "Periodic",
    "Polynomial",
    "Prior",
    "RandomFourier",
    "Residuals",
    "Result",
    "Solution",
    "SquaredExponential",
    "Study",
    "Table",
    "Term",
    "Training",
    "analyse",
    "as_model",
    "bessel",
    "compare",
    "concatenate",
    "cure",
    "diagnose",
    "diffusion",
    "dynamics",
    "elasticity",
    "examples",
    "finite_kernel",
    "fit",
    "functionals",
    "helmholtz",
    "infinite_kernel",
    "kernel_matrix",
    "load",
    "load_study",
    "prove",
    "schroedinger",
    "solve",
    "spectrum",
    "stax",
    "sweep",
    "wave",
]


def __getattr__(name: str) -> Any:
    if name == "stax":
        return importlib.import_module("pinntk.stax")
    if name not in _MODULES:
        raise AttributeError(f"module 'pinntk' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pinntk.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
