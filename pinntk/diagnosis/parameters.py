"""How the estimated error varies along each parameter that the network takes as an input."""

import numpy as np

from pinntk.error.accuracy import Accuracy
from pinntk.results.record import ParameterDiagnosis

_INTERVALS = 8  # which leaves over 100 test points in each


def along_parameters(accuracy: Accuracy) -> dict[str, ParameterDiagnosis]:
    """For each parameter, the error of the worst judged field in equal intervals of its range."""
    box, found = accuracy.network.problem.box, {}
    for name in box.parameters:
        edges = np.linspace(*box.bounds[name], _INTERVALS + 1)
        errors = np.fmax.reduce(_errors(accuracy, box.axis(name), edges)[accuracy.judged])
        if np.isfinite(errors).any():
            worst = int(np.nanargmax(errors))
            found[name] = ParameterDiagnosis(
                edges=edges.tolist(), error=errors.tolist(), worst=edges[worst : worst + 2].tolist()
            )
    return found


def _errors(accuracy: Accuracy, axis: int, edges: np.ndarray) -> np.ndarray:
    """Each field's relative L2 error in each interval, or NaN where it has no points or no size."""
    norm, scale = accuracy.formulation.norm, accuracy.scale
    errors = accuracy.estimate.total.reshape(accuracy.fields.shape)
    solutions = norm.visible(accuracy.best)
    found = []
    for field, counts in enumerate(norm.counts):
        places = norm.support.points[field, counts, axis]
        squares = solutions[field, counts] ** 2
        if scale.zero[field]:  # it is judged against the size that its equations give it
            squares = np.full(len(places), scale.sizes[field] ** 2 / max(len(places), 1))
        missed = np.histogram(places, edges, weights=errors[field, counts] ** 2)[0]
        sizes = np.histogram(places, edges, weights=squares)[0]
        found.append(np.sqrt(missed / np.where(sizes > 0, sizes, np.nan)))
    return np.array(found)
