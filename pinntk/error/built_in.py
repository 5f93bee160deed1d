"""The conditions that a model meets by construction."""

import dataclasses
import functools

from pinntk.error.face_constraints import FaceConstraint, find_face_constraints
from pinntk.error.hard_constraints import HardConstraints
from pinntk.geometry.region import Region
from pinntk.networks.model import Model


@dataclasses.dataclass(frozen=True)
class BuiltIn:
    """The conditions that `model` meets whatever its parameters, each found on first use.

    Most built-in networks can only be `periodic`. If `may_have_any` is set, the model is the user's
    own or has a network that does not see every coordinate, so any hard constraint is sought. With
    an `ansatz`, the study builds conditions in too.
    """

    model: Model
    region: Region
    may_have_any: bool
    periodic: bool
    ansatz: bool

    @functools.cached_property
    def face_constraints(self) -> tuple[FaceConstraint, ...]:
        """The faces on which a field is fixed, and the axes along which it is periodic."""
        if not (self.may_have_any or self.periodic):
            return ()
        return tuple(find_face_constraints(self.model, self.region))

    @functools.cached_property
    def search(self) -> HardConstraints:
        """The search for the other hard constraints of a user's model."""
        return HardConstraints(self.model, self.region)
