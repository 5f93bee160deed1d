"""Coupled fields: the cross blocks of K, against Jacobians written out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinntk
from pinntk.study.experiment import Experiment

POINTS = np.array([[0.2, 0.3], [0.7, 0.1], [0.5, 0.9]])


def stokes(u, x):
    slopes, curvature = jax.jacfwd(u)(x), jnp.trace(jax.hessian(u)(x), axis1=1, axis2=2)
    return slopes[2] - curvature[:2] / 10


def schroedinger(u, x):
    def psi(y):
        return u(y) @ jnp.array([1, 1j])

    slopes, curvature = jax.jacfwd(psi)(x), jax.jacfwd(jax.jacfwd(psi))(x)
    residual = 1j * slopes[1] + curvature[0, 0] / 2 - x[0] ** 2 / 2 * psi(x)
    return jnp.stack([residual.real, residual.imag])


@pytest.mark.parametrize(
    ("name", "term", "residual"),
    [("stokes", "momentum", stokes), ("oscillator", "pde", schroedinger)],
)
def test_the_kernel_couples_the_equations(name, term, residual):
    study = pinntk.load_study(name, {"network.depth": 1, "network.width": 4})
    solved = Experiment(study).problem
    at_solution = jax.jit(lambda u: [part.residuals(u, {}) for part in solved.terms])
    assert np.abs(np.concatenate(at_solution(solved.state(study.exact)))).max() < 1e-12

    experiment = Experiment(study.changed(terms={term: study.terms[term].changed(points=POINTS)}))

    def rows(params):
        return jax.vmap(lambda x: residual(experiment.model.with_params(params), x))(
            POINTS
        ).T.ravel()

    gradients = jax.tree.leaves(jax.jit(jax.jacrev(rows))(experiment.model.params))
    jacobian = np.hstack([np.reshape(g, (6, -1)) for g in gradients])
    matrix = experiment.matrix(experiment.finite_kernel)
    np.testing.assert_allclose(matrix, jacobian @ jacobian.T, atol=1e-12)
    assert np.abs(matrix[:3, 3:]).max() > 1e-3 * matrix.max()


def test_an_imaginary_unit_without_a_complex_field_is_refused():
    with pytest.raises(pinntk.InputError, match="the imaginary unit is I"):
        pinntk.spectrum("oscillator", overrides={"terms.pde.equation": "i*a_t = -a_xx"})
