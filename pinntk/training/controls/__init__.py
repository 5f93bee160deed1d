"""Controls, which change the objective during training, and the names of the weightings."""

from pinntk.util.settings import Catalogue

WEIGHTINGS = Catalogue(
    __name__,
    {
        "trace": "trace:Trace",
        "mean-diagonal": "trace:MeanDiagonal",
        "gradient-norm": "gradient_norm:GradientNorm",
    },
)
