"""Tiny jobs that together call every jitted program."""

import tempfile
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import pinntk
from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.findings import diagnose
from pinntk.error import face_constraints, fourier_gp
from pinntk.error.basis import design, polynomials, side_by_side
from pinntk.error.free_scale import rescaling_changes
from pinntk.interop.observer import Observer
from pinntk.interop.optax_state import with_state
from pinntk.interop.subject import Subject
from pinntk.linalg.device import on_device_from
from pinntk.linalg.spectrum import eigenvalues
from pinntk.problem.forcing import of_constants
from pinntk.spectra import routes
from pinntk.study.experiment import Experiment
from pinntk.study.runs import train
from pinntk.study.snapshot import Snapshot
from pinntk.util.precision import computing

LINE = {
    "domain": {"x": [0, 1]},
    "exact": {"u": "sin(9*x)"},
    "terms": {
        "pde": {"equation": "u_x + u = exact(u_x + u)", "points": 10},
        "start": {"equation": "u = 0", "points": [[0.0]]},
    },
    "network": {"depth": 1, "width": 4},
    "training": {"optimizer": "adam", "steps": 2, "checkpoints": 2},
}
WAVE = {
    "domain": {"x": [0, 1], "t": [0, 1]},
    "terms": {
        "pde": {"equation": "u_t + u*u_x = 0", "points": 16},
        "start": {"equation": "u = sin(2*pi*x)", "on": "t = 0", "points": 4},
        "ends": {"periodic": "x", "points": 4},
    },
    "network": {"depth": 1, "width": 4},
}


def _experiment(study, **changes):
    return Experiment(pinntk.load_study(study | changes))


def analysis():
    newton = {"training.then": [{"optimizer": "gauss-newton", "steps": 1}]}
    for changes in (newton, {"training.batch": 5}):
        result = pinntk.analyse(LINE, overrides=changes)
        assert result["diagnosis"] and result["forecast"] and not result["notes"], result["notes"]
        assert np.isfinite(result.predict([0.5], "u_x")).all()


def estimates():
    with computing():
        experiment = _experiment(LINE)
        system = Snapshot.at_start(experiment).accuracy.formulation.system.thinned(20)
        assert np.isfinite(fourier_gp.posterior_error(system).total).all()
        assert not face_constraints.is_piecewise_linear(experiment.model, system.bounds)
        assert not face_constraints.find_face_constraints(
            experiment.model, experiment.problem.region
        )
        even = (lambda p, x: p.sum(0) @ jnp.cos(3 * x * np.arange(12.0))), jnp.ones((2, 12))
        terms = {"pde": {"equation": "u_xx = 1", "points": 4}}
        study = pinntk.load_study({"domain": {"x": [-1, 1]}, "terms": terms})
        accuracy = Snapshot.at_start(Experiment(study, own_model=even)).accuracy
        assert accuracy.formulation.norm.forbidden is not None
        solver = Snapshot.at_start(_experiment(WAVE)).accuracy.formulation.spline_solver
        assert next(solver.levels()).largest_residual < 1
        scaled = {"pde": {"equation": "a*u_x + b*u = 0", "points": 16}}
        terms = _experiment(LINE, terms=scaled, unknowns={"a": 1.0, "b": 2.0}).problem.terms
        assert rescaling_changes(terms, ["a", "b"]).shape == (2, 1)


def forecasts():
    for optimizer in ("adam", "soap"):
        settings = {"optimizer": optimizer, "learning_rate": 1e-2, "steps": 400}
        with computing():
            experiment = _experiment(LINE, training=settings)
            pilot = Snapshot.after(experiment, train(experiment)).at_pilot
            assert np.isfinite(assess(pilot, forecast=True).error)


def refinement():
    with computing():
        copy = Snapshot.at_start(_experiment(LINE)).accuracy.refiner.rich
        assert copy.left < 1


def training():
    stages = [
        {"optimizer": "soap", "causal": True, "weighting": "gradient-norm", "batch": 8},
        {"optimizer": "muon", "pseudo_time": {"every": 1}, "adaptive": True, "weighting": "trace"},
        {"optimizer": "lbfgs"},
    ]
    settings = {"learning_rate": 1e-3, "steps": 1, "then": [s | {"steps": 2} for s in stages]}
    with computing():
        assert train(_experiment(WAVE, training=settings)).outcome == "finished"
        met = {"network.periodic": "x", "training.weighting": "trace", "training.optimizer": "adam"}
        assert train(_experiment(WAVE).replace(met | {"training.steps": 1})).outcome == "finished"


def least_squares():
    newton = {"training.optimizer": "gauss-newton", "training.steps": 1}
    many = newton | {"terms.pde.points": 1100}
    # In the parameters, in the rows, on batches, and in a sketch.
    cases = [(many, None), (newton, None), (newton | {"training.batch": 3}, None)]
    smoothed = {"terms.pde.equation": "u_xx = u^2", "training.continuation": 2}
    cases.append((newton | smoothed | {"training.then": [{"steps": 1}]}, None))
    for changes, memory in [*cases, (many | {"network.width": 128}, 1_200_000)]:
        with computing(memory=memory):
            assert train(_experiment(LINE).replace(changes)).outcome == "finished"
    with computing(memory=1_200_000):  # in the parameters, with no room for the Jacobian
        changes = newton | {"terms.pde.points": 8000}
        assert train(_experiment(LINE).replace(changes)).outcome == "finished"


def not_finite_at_start():
    study = LINE | {"terms": {"pde": {"equation": "u_x = log(u - 9)", "points": 4}}}
    with computing():
        experiment = _experiment(study)
        failed = Snapshot.after(experiment, train(experiment))
        assert diagnose(assess(failed))[1][0].overrides
        assert not np.any(of_constants(experiment.problem.terms, {}, np.array([10.0])))


def sweep():
    assert list(pinntk.sweep(LINE, seeds=2)["status"]) == ["finished"] * 2


def own_code():
    with computing():
        assert len(pinntk.functionals(pinntk.diffusion(lambda x: 1 + x[0]), [0.0, 1.0])) == 2
    study = LINE | {"ansatz": {"u": lambda x, net: x[0] * net}}
    study["terms"] = {"pde": {"equation": lambda u, x: jax.grad(u)(x)[0] - 1, "points": 4}}
    study["training"] = {"optimizer": optax.lion(0.01), "steps": 1, "checkpoints": 2}
    with computing():
        dtype, rngs = jnp.result_type(float), nnx.Rngs(0)
        layers = [nnx.Linear(*fans, param_dtype=dtype, rngs=rngs) for fans in ((1, 3), (3, 1))]
        model = nnx.Sequential(layers[0], jnp.tanh, layers[1])
        with tempfile.TemporaryDirectory() as folder:
            assert pinntk.analyse(study, model=model, out=folder)["training"]
        counting = nnx.BatchNorm(3, param_dtype=dtype, dtype=dtype, rngs=rngs)
        with pytest.raises(pinntk.InputError, match="changes its own state"):
            pinntk.as_model(nnx.Sequential(layers[0], counting, layers[1]), 1)


def own_training():
    import torch

    study = LINE | {"terms": {"pde": LINE["terms"]["pde"]}}
    assert pinntk.kernel_matrix(study, model=torch.nn.Linear(1, 1), finite=True).any()

    curved = pinntk.Residuals(
        {"fit": lambda net, x: net(x) ** 2 - 2}, {"fit": [0.3, 0.9]}, LINE["domain"]
    )
    with computing():
        # Its rows call back into PyTorch, and JAX exports no callback for another platform.
        assert not curved.study(torch.nn.Linear(1, 1)).terms["fit"].equation.linear

    def apply(params, x):
        return jnp.tanh(params * x[0]).sum()

    loss = pinntk.Residuals({"fit": apply}, {"fit": [0.3, 0.9]}, LINE["domain"])
    with computing():
        assert loss.study((apply, jnp.ones(2))).terms["fit"].equation.linear
        params, adam = jnp.ones(2), optax.adam(1e-3)
        state = adam.update(params, adam.init(params))[1]
        subject = with_state(Subject(_experiment(study).study, (apply, params)), state)
        assert Observer().observe(subject)[0].status == "finished"


def process():
    solution = pinntk.solve(LINE | {"kernel": {"fit": True, "steps": 2}})
    assert np.isfinite(solution["error"]["relative_l2"])


def kernels():
    with computing():
        experiment = _experiment(WAVE)
        rows, places = experiment.rows, [slice(0, len(experiment.rows))]
        for engine in ("taylor", "neural-tangents"):
            network = pinntk.Network(depth=1, activation="erf")
            kernel = pinntk.infinite_kernel(network, 2, engine=engine)
            assert np.isfinite(kernel.matrix(rows)).all()
        kernel = experiment.finite_kernel
        whole = np.asarray(kernel.matrix(rows))
        np.testing.assert_allclose(kernel.diagonal(rows), whole.diagonal(), rtol=1e-3, atol=1e-5)
        np.testing.assert_allclose(kernel.columns(rows)(np.arange(3)), whole[:, :3], atol=1e-4)
        with mock.patch.object(type(kernel), "tile_size", lambda *_: 12):
            np.testing.assert_allclose(kernel.matrix(rows), whole, atol=1e-4)
        plain = pinntk.finite_kernel(experiment.model, 2, "jacobian")
        small = mock.patch.object(type(plain), "tile_size", lambda *_: 12)
        with small, mock.patch.object(routes, "dense_rows", lambda *_: 0):
            assert routes.gram(plain, rows, places, 1e-3).route == "lanczos"


def architectures():
    with computing():
        for name, own in (
            ("kan", {}),
            ("separable", {"rank": 2}),
            ("partition", {"subdomains": 3}),
        ):
            network = LINE["network"] | {"architecture": name} | own
            experiment = _experiment(LINE, network=network)
            assert np.isfinite(experiment.matrix(experiment.infinite_kernel())).all()
            assert np.isfinite(experiment.matrix(experiment.finite_kernel)).all()
            assert train(experiment).outcome == "finished"


def sums():
    with computing():
        terms = {"pde": {"equation": "u_x = integral(u^2, x, 0, x)", "points": 4, "nodes": 3}}
        terms["norm"] = {"equation": "integral(u^2) = 1", "nodes": 3}
        experiment = _experiment(LINE, terms=terms)
        assert len(experiment.reference.signs) == 1 and experiment.plan.roles.slopes("pde")
        assert np.isfinite(experiment.matrix(experiment.finite_kernel)).all()
        assert train(experiment).outcome == "finished"
        left = {"inside": "x < 0.4"}
        sides = {"a": "left", "b": "domain - left"}
        networks = {k: LINE["network"] | {"fields": ["u"], "on": on} for k, on in sides.items()}
        terms = LINE["terms"] | {"joint": {"equation": "jump(u) = 0", "on": "left"}}
        study = {key: table for key, table in LINE.items() if key != "network"}
        experiment = _experiment(study, terms=terms, shapes={"left": left}, networks=networks)
        assert np.isfinite(experiment.matrix(experiment.infinite_kernel())).all()
        assert (
            train(experiment.replace({"training.optimizer": "gauss-newton"})).outcome == "finished"
        )
        kernel, rows = experiment.finite_kernel, experiment.rows
        assert np.isfinite(kernel.columns(rows)(np.arange(len(rows)))).all()
        assert np.isfinite(kernel.diagonal(rows.take(np.arange(3)).with_unknowns(1))).all()
        bounds = np.array([[0.0, 1.0]])
        with on_device_from(1):
            assert side_by_side([np.ones((1, 1, 1))] * 2).shape == (1, 1, 2)
            assert np.isfinite(design(rows, polynomials(np.arange(3)[:, None], bounds))).all()


def low_rank():
    with computing():
        experiment = _experiment(LINE).replace({"terms.pde.points": 419})
        for most in (420, 0):  # through a thin factor, and through a low-rank one
            gram = routes.gram(experiment.finite_kernel, experiment.rows, [slice(420)], 1e-3, most)
            largest = gram.dynamics(np.full(420, 0.5)).rates[0]
            alone = eigenvalues(gram.matrix) if most else gram.matrix.eigenvalues()
            assert np.isclose(alone[0], largest, rtol=1e-3)


def host_tiles():
    """What only a processor calls, in float32 so that a TPU takes it too."""
    with computing("float32"), mock.patch.object(jax, "local_device_count", lambda: 1):
        for points in (10, 600):
            experiment = _experiment(LINE).replace(
                {"terms.pde.points": points, "network.activation": "erf"}
            )
            for kernel in experiment.infinite_kernel(), experiment.finite_kernel:
                assert np.isfinite(kernel.matrix(experiment.rows)).all()
        assert np.isfinite(kernel.diagonal(experiment.rows)).all()
        assert np.isfinite(jax.jit(type(kernel).matrix)(kernel, experiment.rows)).all()


ALL = (
    analysis,
    estimates,
    forecasts,
    refinement,
    training,
    least_squares,
    not_finite_at_start,
    sweep,
    own_code,
    own_training,
    process,
    kernels,
    architectures,
    sums,
    low_rank,
)
ON_A_CPU = (host_tiles,)
