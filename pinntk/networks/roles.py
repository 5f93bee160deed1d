"""Which of a study's networks gives each field, and which coordinates each network sees."""

from collections.abc import Mapping, Sequence

from pinntk.errors import suggestion
from pinntk.networks.description import NamedNetwork
from pinntk.networks.wide import Role
from pinntk.util.settings import fault_at


def roles_of(
    named: Mapping[str, NamedNetwork], fields: Sequence[str], coordinates: Sequence[str]
) -> dict[str, Role]:
    """The role of each network, by its key in the study. A fault is raised for a validator.

    `[network]` gives the fields that no named network claims, and has no role if there are none.
    """
    owners: dict[str, str] = {}
    roles: dict[str, Role] = {}
    for name, network in named.items():
        if not name.isidentifier():
            raise _fault(name, None, "a network's name may have only letters, digits and _")
        is_the_only_field = network.on is not None and len(fields) == 1
        if network.fields is None and name not in fields and not is_the_only_field:
            raise _fault(name, "fields", f"it is missing; name some of {', '.join(fields)}")
        given = network.fields or (fields if is_the_only_field else [name])
        own = _numbers(name, "fields", given, fields, "fields")
        for field in (fields[number] for number in own):
            owner = owners.setdefault(field, name)
            if owner != name and None in (network.on, named[owner].on):
                claimed = f"{field} is a field of networks.{owner} too, and only one can give it"
                claimed += ", unless each says in `on` where it does"
                raise _fault(name, "fields", claimed)
        seen = _numbers(name, "inputs", network.inputs or coordinates, coordinates, "coordinates")
        parts = sum(role.part is not None for role in roles.values())
        roles[f"networks.{name}"] = Role(own, seen, None if network.on is None else parts)
    rest = tuple(number for number, field in enumerate(fields) if field not in owners)
    return ({"network": Role(rest, tuple(range(len(coordinates))))} if rest else {}) | roles


def _numbers(
    name: str, key: str, given: Sequence[str], known: Sequence[str], kind: str
) -> tuple[int, ...]:
    """The numbers among the `known` names of those that are `given`, in the study's order."""
    for one in given:
        if one not in known:
            words = f"{one!r} is not one of the {kind} {', '.join(known)}{suggestion(one, known)}"
            raise _fault(name, key, words)
    return tuple(number for number, one in enumerate(known) if one in given)


def _fault(name: str, key: str | None, words: str) -> Exception:
    return fault_at(("networks", name, key) if key else ("networks", name), ValueError(words))
