"""In a comparison with no training, a second core finds the infinite kernels of later variants."""

import contextlib
from collections.abc import Callable, Iterable, Sequence

from pinntk.jobs.rehearsal import Rehearsal
from pinntk.sweeps.common import Common
from pinntk.sweeps.grid import Task, Work
from pinntk.util.threads import Wait

_MOST_ROWS = 500  # beyond which one kernel keeps all cores busy, and several take much memory
_AT_ONCE = 7  # variants


class LaterVariants:
    """Prepares the variants that follow the present one among the tasks of the `batches`.

    The second core works backwards through the next few, so the two cores meet wherever their
    shares of the work are equal. Formulas are read on the caller's thread, since all threads share
    SymPy's precision.
    """

    def __init__(
        self, batches: Iterable[tuple[Sequence[Task], int]], work: Work, ahead: Callable[..., Wait]
    ) -> None:
        self._first_tasks: dict[str, Task] = {}
        self._sizes: dict[str, int] = {}  # of each variant's first batch
        for tasks, size in batches:
            for task in tasks:
                self._first_tasks.setdefault(task.content, task)
                self._sizes.setdefault(task.content, size)
        self._work, self._ahead = work, ahead
        self._prepared: dict[str, tuple[Common, Wait]] = {}

    def prepared(self, task: Task) -> Common | None:
        """What the seeds of this task's variant share, if prepared. It waits for their kernel."""
        if task.content not in self._prepared:
            return None
        common, wait = self._prepared.pop(task.content)
        wait()
        return common

    def prepare_after(self, present: Common) -> None:
        """Gives the second core the kernels of the next few variants, as far as they suit it."""
        place = list(self._first_tasks).index(present.task.content)
        chain = [present]
        with contextlib.suppress(Exception):  # the variant's own run will report it
            for task in list(self._first_tasks.values())[place + 1 :][:_AT_ONCE]:
                # The size of a batch chooses its programs, and with them the round-off.
                rounds_alike = self._sizes[task.content] == self._sizes[present.task.content]
                if not (rounds_alike and task.reusable and _is_suited(chain[-1])):
                    break
                chain.append(Common.of(task, task.experiment(self._work), chain[-1]))
        self._prepared = {one.task.content: (one, self._begin(one)) for one in chain[:0:-1]}

    def _begin(self, common: Common) -> Wait:
        with contextlib.suppress(Exception):
            if _is_suited(common) and not common.experiment.sibling:
                return Rehearsal(common.experiment, 1, self._ahead).comparison(common.held_out.rows)
        return lambda: None


def _is_suited(common: Common) -> bool:
    """Whether a variant is small, and all its seeds use its one infinite kernel as it is."""
    experiment = common.experiment
    is_shared = experiment.base_kernel_is_fixed and not experiment.study.training.weights
    return is_shared and sum(map(len, experiment.problem.terms)) <= _MOST_ROWS
