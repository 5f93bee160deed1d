import numpy as np
import pytest

from pinntk.linalg.spectrum import spectrum


def planted(eigenvalues, dtype):
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((len(eigenvalues),) * 2))[0]
    return ((basis * eigenvalues) @ basis.T).astype(dtype)


@pytest.mark.parametrize(("dtype", "smallest"), [(np.float64, 1e-14), (np.float32, 5e-6)])
def test_the_rank_counts_planted_eigenvalues_under_the_coarse_bound(dtype, smallest):
    found = spectrum(planted(np.concatenate([np.geomspace(1, smallest, 12), np.zeros(388)]), dtype))
    assert found.eigenvalues.dtype == dtype
    assert smallest < found.round_off_bound
    assert (found.rank, found.verdict) == (12, "round-off")
    assert found.eigenvalues[-1] >= -found.noise_floor


@pytest.mark.parametrize(("last", "verdict"), [(1e-9, "positive"), (-1e-9, "indefinite")])
def test_verdicts(last, verdict):
    found = spectrum(planted([1, 0.5, last], np.float64))
    assert found.verdict == verdict
    assert found.eigenvalues[-1] == pytest.approx(last, rel=1e-5)
