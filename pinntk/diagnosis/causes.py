"""Checks the rules against the evidence, drops what is explained, and finds the remedies."""

from collections.abc import Iterator, Sequence

from pinntk.diagnosis.assessment import assess
from pinntk.diagnosis.evidence import Evidence
from pinntk.diagnosis.measurements import Measurements
from pinntk.diagnosis.remedies import with_remedy
from pinntk.diagnosis.rule import Rule
from pinntk.diagnosis.rules import RULES
from pinntk.error.thresholds import THRESHOLDS, Thresholds
from pinntk.results.record import Finding
from pinntk.study.experiment import Experiment
from pinntk.study.snapshot import Snapshot
from pinntk.training.run import Status
from pinntk.util.deadline import OutOfTime


def all_rules() -> list[Rule]:
    """Every rule, in the order in which findings are listed."""
    return sorted((RULES.load(cause)(cause) for cause in RULES), key=lambda rule: rule.group)


def shown(
    rules: Sequence[Rule], evidence: Evidence, t: Thresholds = THRESHOLDS
) -> Iterator[tuple[Rule, Finding]]:
    """The findings of `rules` that no other finding, itself shown, accounts for.

    Which ones these are does not depend on the order of `rules`. A rule whose finding would be
    dropped is not checked, since its measurements may be costly.
    """
    findings: dict[Rule, Finding | None] = {}

    def finding_of(rule: Rule) -> Finding | None:
        if rule not in findings:
            explained = any(other.accounts_for(rule) and finding_of(other) for other in rules)
            findings[rule] = None if explained else rule.check(evidence, t)
        return findings[rule]

    for rule in rules:
        if finding := finding_of(rule):
            yield rule, finding


def sought_rules(run: Measurements, quick: bool = False) -> list[Rule]:
    """The rules to check on a run. Causes of slow training are sought only if it is failing."""
    rules = all_rules()
    if run.status == Status.failed:  # so nothing else can be measured
        return [rule for rule in rules if rule.cause == "not-finite"]
    trains = run.experiment.study.training.total or run.in_users_loop
    if quick or not (trains and run.failing):
        return [rule for rule in rules if not rule.needs_failure]
    return rules


def causes(run: Measurements, quick: bool = False) -> tuple[list[Finding], bool]:
    """The findings on a run with their remedies, and whether every cause was sought.

    A `quick` search seeks no cause of slow training. A deadline ends it with the findings so far.
    """
    rules = sought_rules(run, quick)
    findings = []
    try:
        for finding in _with_remedies(rules, run):
            findings.append(finding)
    except OutOfTime:
        quick = True
    return _best_remedy_first(findings), not quick


def mistakes(experiment: Experiment) -> list[Finding]:
    """The findings on the statement of a problem, which need no training."""
    run = Measurements(assess(Snapshot.at_start(experiment)))
    return list(_with_remedies([rule for rule in all_rules() if rule.before_training], run))


def _with_remedies(rules: Sequence[Rule], run: Measurements) -> Iterator[Finding]:
    for rule, finding in shown(rules, run):
        yield with_remedy(finding, rule.remedy(finding, run), run.experiment.study)


def _best_remedy_first(findings: list[Finding]) -> list[Finding]:
    """Sorts the findings that forecast the error without their cause. The others stay in place."""

    def forecast(finding: Finding) -> float:
        return finding.numbers.get("forecast") or finding.numbers.get("without_cause") or 0.0

    rivals = list(filter(forecast, findings))
    ranked = iter(sorted(rivals, key=forecast))
    return [next(ranked) if one in rivals else one for one in findings]
