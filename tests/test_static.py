import jax
import optax

from pinntk.training.optimizers import OPTIMIZERS
from pinntk.training.optimizers.own import optimizer_of


def test_jit_cannot_take_one_optimiser_for_another():
    own = [optimizer_of(optax.sgd(rate)) for rate in (0.1, 0.2)]
    structures = [
        jax.tree.structure(kind(0.1)) for kind in (*map(OPTIMIZERS.load, OPTIMIZERS), *own)
    ]
    assert all(structures.count(structure) == 1 for structure in structures)
