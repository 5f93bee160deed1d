"""The ways to estimate a network's error, cheapest first. A new one needs one line here.

Each name is what a result stores as `diagnosis.method`.
"""

from pinntk.util.settings import Catalogue

ESTIMATORS = Catalogue(
    __name__,
    {
        "lowest-state": "lowest:Lowest",
        "polynomials": "polynomials:Polynomials",
        "linear-refinement": "linear_refinement:LinearRefinement",
        "splines": "splines:Splines",
        "refinement": "refinement:Refinement",
        "process": "gaussian_process:ProcessPosterior",
        "stated-values": "stated_values:StatedValues",
    },
)
