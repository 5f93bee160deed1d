"""The base class of the rules, each of which finds one cause of failure and its remedy."""

import abc
import dataclasses
import enum
from typing import Any, ClassVar

from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.remedies import Remedy
from pinntk.error.thresholds import Thresholds
from pinntk.results.record import Finding

__all__ = ["Evidence", "Finding", "Group", "Measurements", "Remedy", "Rule", "Thresholds"]


class Group(enum.IntEnum):
    """Where a cause lies. A finding explains the slow training that later groups would find."""

    STATEMENT = 0  # in the problem, or in a network that cannot express it
    STEPS = 1  # in the size or the precision of the optimiser's steps
    LEARNING = 2  # in what sound steps fail to learn


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC):
    """A test for one `cause` of failure, which is the rule's name in `rules/__init__.py`.

    Attributes:
        heading: the cause in one plain sentence, with which a report opens the finding.
        group: where the cause lies. A finding of an earlier group hides this one, if it
            `needs_failure`.
        explains: the causes that are only symptoms of this one, and are not shown beside it.
        needs_failure: whether it is a cause of slow training, and so sought only if a run fails.
        before_training: whether it is also sought before training, as a mistake in the study.
        faults_the_problem: whether it says that no training can give one useful solution.
        kind: the family under which results list the finding, if that is not its `cause`.
    """

    cause: str
    heading: ClassVar[str]
    group: ClassVar[Group] = Group.LEARNING
    explains: ClassVar[frozenset[str]] = frozenset()
    needs_failure: ClassVar[bool] = True
    before_training: ClassVar[bool] = False
    faults_the_problem: ClassVar[bool] = False
    kind: ClassVar[str | None] = None

    @abc.abstractmethod
    def check(self, evidence: Evidence, t: Thresholds) -> Finding | None:
        """The finding, if the evidence shows this cause. It depends on its arguments alone."""

    @abc.abstractmethod
    def remedy(self, finding: Finding, run: Measurements) -> Remedy:
        """What to change. It may be costly, and is sought only for a finding that is shown."""

    def finding(self, text: str, **numbers: Any) -> Finding:
        """A finding that has no remedy yet, with the `text` and the `numbers` that support it."""
        return Finding(
            kind=self.kind or self.cause,
            cause=self.cause,
            heading=self.heading,
            evidence=text,
            numbers=numbers,
            remedy="",
            overrides={},
        )

    def accounts_for(self, other: "Rule") -> bool:
        """Whether a finding of this rule makes one of the `other` rule superfluous."""
        return other.cause in self.explains or (other.needs_failure and self.group < other.group)
