"""The values of `training.optimizer`."""

from pinntk.util.settings import Catalogue

OPTIMIZERS = Catalogue(
    __name__,
    {
        "gd": "gd:GradientDescent",
        "adam": "adam:Adam",
        "soap": "soap:SOAP",
        "muon": "muon:Muon",
        "lbfgs": "lbfgs:LBFGS",
        "gauss-newton": "gauss_newton:GaussNewton",
    },
)
