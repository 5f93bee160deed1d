"""The optimisers, by the names that `training.optimizer` takes. A new one needs one line here."""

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
