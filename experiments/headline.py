"""The README's picture: the example `convection` as it fails, and as `cure` leaves it.

uv run python experiments/headline.py
"""

from pathlib import Path

import pinntk
from pinntk.report.domain import Domain
from pinntk.report.style import panels, styled

if __name__ == "__main__":
    failed = pinntk.analyse("convection", out="pinntk-out/convection")
    cured = pinntk.cure("convection", out="pinntk-out/convection-cure")
    error, cause = failed["diagnosis"]["estimated_error"], failed["findings"][0]["kind"]
    pictures = {
        "The PINN as it trains": (failed, failed.arrays["solution"][-1, 0]),
        f"Its estimated error: {error:.2f}, from {cause}": (
            failed,
            failed.arrays["estimated_error"][0],
        ),
        f"Cured: error {cured['error']['relative_l2']:.1g}": (
            cured,
            cured.arrays["solution"][-1, 0],
        ),
    }
    with styled():
        figure, axes = panels(3, 2.6)
        for ax, (title, (result, values)) in zip(axes, pictures.items(), strict=True):
            Domain(result).draw(ax, values, vmin=-1, vmax=1)
            ax.set_title(title)
        figure.savefig(Path(__file__).parents[1] / "docs/images/cure.png", dpi=110)
    print(failed, cured, sep="\n\n")
