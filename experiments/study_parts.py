"""Short ways to state the scorecard's problems."""

from public_problems import Study, term


def posed(
    domain: Study, exact: str | Study | None, more: Study | None = None, **terms: Study
) -> Study:
    """A study of the fields in `exact`, with `more` of a study's keys. One formula is that of u."""
    fields = {"u": exact} if isinstance(exact, str) else exact
    known = {"fields": list(fields), "exact": fields} if fields else {}
    return {"domain": domain, "terms": terms} | known | (more or {})


def at(on: str, *equations: str) -> Study:
    """A condition at the ends of an interval."""
    return {"equation": list(equations), "on": on}


def exact_on(on: str | list[str], points: int = 64, fields: str = "u") -> Study:
    """The exact values of the `fields`, whose names are single letters."""
    return term([f"{name} = exact({name})" for name in fields], on, points)


def forced(left: str, points: int) -> Study:
    """The equation whose right side suits the exact solution."""
    return term(f"{left} = exact({left})", points=points)
