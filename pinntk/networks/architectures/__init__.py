"""The architectures, by the names that `network.architecture` takes. A new one needs one line."""

from pinntk.util.settings import Catalogue

ARCHITECTURES = Catalogue(
    __name__,
    {
        "mlp": "mlp:MLP",
        "residual": "residual:Residual",
        "modified": "modified:Modified",
        "piratenet": "piratenet:PirateNet",
        "siren": "siren:Siren",
        "kan": "kan:KAN",
        "separable": "separable:Separable",
        "partition": "partition:Partition",
        "random-features": "random_features:RandomFeatures",
    },
)
