"""DeepXDE's integro-differential equations, against PyTorch's own Jacobians."""

import numpy as np
import pytest

import pinntk

torch, dde = pytest.importorskip("torch"), pytest.importorskip("deepxde")
pytestmark = pytest.mark.usefixtures("deepxde_in_float64")


def linear(x, y, int_mat):
    """With the kernel exp(t − x), its solution is exp(−x) cosh x."""
    memory = torch.as_tensor(int_mat) @ y
    return (dde.grad.jacobian(y, x) + y)[: len(memory)] - memory


def nonlinear(x, y, int_mat):
    matrix, slope = torch.tensor(int_mat), dde.grad.jacobian(y, x)
    first, second = torch.matmul(2 * matrix, y**2 + x), torch.mm(matrix, slope)
    return y[: len(matrix)] * torch.sin(first) + second - 1


def compiled(ide, begin=0):
    line = dde.geometry.TimeDomain(begin, 2)
    start = dde.icbc.IC(line, lambda x: 1, lambda x, on: on)
    data = dde.data.IDE(
        *(line, ide, start, 8),
        kernel=lambda x, t: np.exp(t - x),
        num_domain=12,
        num_boundary=2,
        solution=lambda x: np.exp(-x) * np.cosh(x),
    )
    model = dde.Model(data, dde.nn.FNN([1, 8, 1], "tanh", "Glorot uniform"))
    model.compile("adam", lr=1e-2)
    model.train(iterations=20, verbose=0)
    return model


@pytest.mark.parametrize("ide", [linear, nonlinear])
def test_the_kernel_is_that_of_pytorchs_jacobian(ide):
    from pinntk.interop.deepxde.reader import Reading
    from pinntk.interop.observer import Observer

    model = compiled(ide)
    ours = np.asarray(Observer().observe(Reading(model).subject())[0].linearisation.matrix)
    x = torch.tensor(model.data.train_x, requires_grad=True)
    rows = ide(x, model.net(x), model.data.get_int_matrix(True))[1:, 0]
    dde.grad.clear()
    weights = list(model.net.parameters())
    slopes = (torch.autograd.grad(row, weights, retain_graph=True) for row in rows)
    jacobian = np.array([torch.cat([part.ravel() for part in row]).numpy() for row in slopes])
    assert ours[:-1, :-1] == pytest.approx(jacobian @ jacobian.T, rel=1e-9, abs=1e-11)


def test_it_is_judged_and_cured():
    model, x = compiled(linear), np.linspace(0, 2, 200)[:, None]

    def error():
        true = model.data.soln(x)
        return np.linalg.norm(model.predict(x) - true) / np.linalg.norm(true)

    low, high = pinntk.diagnose(model)["diagnosis"]["error_range"]
    assert low <= error() <= high
    pinntk.cure(model, target=1e-4).load_into(model)
    assert error() < 1e-4


def test_an_integral_from_outside_the_domain_is_refused():
    with pytest.raises(pinntk.InputError, match="integrates from 0"):
        pinntk.diagnose(compiled(linear, begin=0.5))


def test_more_nodes_are_asked_for_in_deepxdes_words():
    from pinntk.interop.advice import Changes
    from pinntk.interop.deepxde.reader import Reading

    changes = Changes.of({"terms.pde.nodes": 16})
    (clause,) = Reading(compiled(linear)).subject().dialect.problem_clauses(changes)
    assert "quad_deg of 16" in clause and not changes.others


def test_an_integral_that_is_no_product_is_refused():
    model = compiled(lambda x, y, m: (torch.as_tensor(m) * y.T).sum(1, keepdim=True) - 1)
    with pytest.raises(pinntk.InputError, match="each integral as a product"):
        pinntk.diagnose(model)
