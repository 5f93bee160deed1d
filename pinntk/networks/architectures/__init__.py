"""The values of `network.architecture`."""

from pinntk.util.settings import Catalogue

ARCHITECTURES = Catalogue(
    __name__,
    {
        "mlp": "mlp:MLP",
        "residual": "residual:Residual",
        "modified": "modified:Modified",
        "piratenet": "piratenet:PirateNet",
        "siren": "siren:Siren",
    },
)
