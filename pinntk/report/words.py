"""A summary in plain language and small tables, shared by the terminal and the report."""

from pinntk.report.cure_words import story
from pinntk.report.posterior_words import kernel_name, solution_sentences
from pinntk.report.verdict_words import Lines, Summary, figure, opening
from pinntk.results.values import total

KERNELS = {
    "infinite": "Infinite width",
    "finite": "Finite width",
    "prior": "Prior kernel",
    "optimizer": "Optimiser's kernel",
}
TRAINING_JOBS = ("analyse", "cure", "diagnose")  # a run of `compare` has another kind of forecast


def sentences(summary: Summary) -> Lines:
    """The whole summary in labelled sentences, the most important first."""
    return story(summary) + opening(summary) + details(summary)


def details(summary: Summary) -> Lines:
    """The sentences that follow the verdict: on the training, on the kernels, and the notes."""
    return of_training(summary) + of_kernels(summary) + notes(summary)


def of_training(summary: Summary) -> Lines:
    """The sentences on how the training went, and on its forecast."""
    lines = []
    training = summary.get("training")
    if training and training["predicted_loss"]:
        lines += [("Training", _training(training)), ("Prediction", summary["trust"]["reason"])]
    told = _forecast(summary.get("forecast")) if summary["job"] in TRAINING_JOBS else None
    if told:
        lines.append(("Forecast", told))
    return lines


def notes(summary: Summary) -> Lines:
    return [("Note", note) for note in summary["notes"]]


def of_kernels(summary: Summary) -> Lines:
    """The sentences on the rows, the kernels' validity and their spectra."""
    rows = ", ".join(f"{count:,} {name}" for name, count in summary["rows"].items())
    lines = [("Rows", f"{rows}; in {summary['precision']}.")]
    if summary.get("validity"):
        lines.append(("Model", summary["validity"]["reason"]))
    lines += [_kernel(summary, name) for name in summary.get("spectra", {}) if name != "optimizer"]
    if summary["job"] == "solve":
        lines += solution_sentences(summary)
    if proof := summary.get("proof"):
        lines.append(("Proof", proof["message"]))
    if summary.get("distance") is not None:
        lines.append(
            ("Distance", f"The two kernels differ by {summary['distance']:.1%} at the start.")
        )
    if "optimizer" in summary.get("spectra", {}):
        lines.append(_kernel(summary, "optimizer"))
    return lines


def _kernel(summary: Summary, name: str) -> tuple[str, str]:
    found = summary["spectra"][name]
    if not found:
        return KERNELS[name], f"None: {summary['missing'].get(name, '').rstrip('.')}."
    if name != "optimizer":
        return KERNELS[name], _spectrum(found)
    rates = [rate or 0 for rate in found["rates"]]
    fast = f"{sum(rate > 1e-3 for rate in rates):,} of {len(rates):,} modes"
    text = f"At step {found['step']:,}, {fast} lose over 0.1% in a step of {found['label']}."
    if found["step_size"]:
        text += f" The largest rate is {rates[0]:.3g}, and {found['edge']:.3g} is the most"
        text += " that is stable."
    return KERNELS[name], text


def _forecast(forecast: Summary | None) -> str | None:
    if not forecast or len(forecast["steps"]) == 1:
        return None
    if not forecast["steps"]:
        return " ".join(forecast["assumptions"])
    text = f"From the first {forecast['from_step']:,} steps, the loss at step "
    text += f"{forecast['steps'][-1]:,} is forecast as {figure(forecast['loss'][-1])}"
    if forecast["estimated_error"] is None:
        return f"{text}."
    low, high = (f"{end:.2g}" if end is not None else "n/a" for end in forecast["error_range"])
    return f"{text}, and the relative error as {forecast['estimated_error']:.2g} ({low} to {high})."


def _spectrum(found: Summary) -> str:
    if found["route"] != "dense":
        return (
            f"{found['rank']} of {found['rows']:,} eigenvalues lie between "
            f"{figure(found['eigenvalues'][0])} and {figure(found['truncated_at'])}. "
            f"{found['explanation']}{_conditioning(found)}"
        )
    return (
        f"Rank {found['rank']} of {found['rows']}: the eigenvalues start at "
        f"{figure(found['eigenvalues'][0])}, and the noise floor is "
        f"{figure(found['noise_floor'])}. "
        f"{found['explanation']}{_conditioning(found)}"
    )


def _conditioning(found: Summary) -> str:
    if found.get("condition_number") is None:  # as in a zero matrix, or in an old result
        return ""
    rank, condition = (bounded(found, key) for key in ("effective_rank", "condition_number"))
    return f" The effective rank is {rank}, and the condition number is {condition}."


def _training(training: Summary) -> str:
    method = _method(training)
    if training["status"] == "failed":
        return "The run failed: the loss of the initial network is not finite."
    if training["status"] == "diverged":
        return f"The run diverged at step {training['stopped_at']:,} of {method.rstrip(',')}."
    text = (
        f"{training['steps'][-1]:,} steps of {method} took the loss from "
        f"{figure(total(training['loss'], 0))} to {figure(total(training['loss'], -1))}. The "
        f"{training['predicted_from']}-width kernel predicts "
        f"{figure(total(training['predicted_loss'], -1))}"
    )
    is_plain_descent = training["optimizer"] == "gd" and len(training["stages"]) == 1
    text += "." if is_plain_descent else " for gradient descent."
    if training["stalled"]:
        text += " It stalled there: no further step lowers the loss."
    for name, values in training["unknowns"].items():
        text += f" {name} ended at {figure(values[-1])}."
    return text


def _method(training: Summary) -> str:
    """The optimiser with its step size, or the optimisers of the stages that ran."""
    stages = training["stages"]
    starts = [0, *(stage["last_step"] for stage in stages[:-1])]
    pairs = zip(stages, starts, strict=True)
    ran = [stage["label"] for stage, start in pairs if start < training["stopped_at"]]
    if len(ran) > 1:
        return f"{' and '.join(dict.fromkeys(ran))}, in {len(ran)} stages,"
    first = str(stages[0]["label"])
    if training["learning_rate"] and not (ran and len(stages) > 1):
        return f"{first} at step size {figure(training['learning_rate'])}"
    return first


def short(text: str, most: int = 60) -> str:
    """A text cut to `most` characters in the middle, since variants often differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def bounded(found: Summary, key: str) -> str:
    """An effective rank or a condition number, after "≥" if it is only a lower bound."""
    value = found.get(key)
    is_bound = value is not None and found[f"{key}_is_lower_bound"]
    return f"≥{figure(value)}" if is_bound else figure(value)


def conditioning_table(found: Summary) -> list[list[str]]:
    """The headings, and the effective rank and condition number of a spectrum and of each block."""
    return [["block", "effective rank", "condition number"]] + [
        [name, bounded(block, "effective_rank"), bounded(block, "condition_number")]
        for name, block in [("(whole)", found), *found["blocks"].items()]
    ]


def block_table(found: Summary) -> list[list[str]]:
    """The headings, and a row of figures for a whole spectrum and for each term's block."""
    rows = [["block", "rows", "rank", "largest", "smallest", "noise floor", "top rate", "verdict"]]
    for name, block in [("(whole)", found), *found["blocks"].items()]:
        numbers = (
            block["eigenvalues"][0],
            block["smallest"],
            block["noise_floor"],
            block["rates"][0],
        )
        rows.append(
            [name, str(block["rows"]), str(block["rank"]), *map(figure, numbers), block["verdict"]]
        )
    return rows


def remedy_table(found: Summary) -> list[list[str]]:
    """The headings, and a row for what each remedy does to eigenvalues under the noise floor."""
    remedies = found["remedies"]
    ratio = found["smallest"] / (found["eigenvalues"][0] or 1)
    jitter = f"jitter {figure(remedies['jitter']['jitter'])}, the least for Cholesky"
    effects = {
        "none": {**found, "smallest_over_largest": ratio},
        "diagonal scaling": remedies["diagonal_scaling"],
        jitter: remedies["jitter"],
        "float64": remedies["float64"],
    }
    return [["remedy", "smallest / largest", "rank", "verdict"]] + [
        [name, figure(effect["smallest_over_largest"]), str(effect["rank"]), effect["verdict"]]
        for name, effect in effects.items()
        if effect
    ]


def model(summary: Summary) -> str:
    """The networks or the kernel, in a sentence each."""
    network, kernel = summary["study"]["network"], summary["study"]["kernel"]
    text = f"The kernel is {kernel_name(kernel)}. " if kernel else ""
    if summary["own_model"]:
        return text + "The network is the user's own model."
    if not summary["has_network"]:
        return text or "The kernel is that of the user's stax model."
    study, sentences, claimed = summary["study"], list[str](), list[str]()
    for name, named in study["networks"].items():
        fields, inputs = named["fields"] or [name], named["inputs"] or study["domain"]
        role = f"{', '.join(fields)} as a function of {', '.join(inputs)}"
        part = f" on {named['on']}" if named.get("on") else ""
        sentences.append(f"The network for {role}{part} {_network(named)}")
        claimed += fields
    if rest := [field for field in study["fields"] if field not in claimed]:
        role = f"for {', '.join(rest)} " if claimed else ""
        sentences.insert(0, f"The network {role}{_network(network)}")
    return text + " ".join(sentences)


def _network(network: Summary) -> str:
    """What follows "The network" in a sentence about one table of a network."""
    units = f"{network['activation']} units"
    if "degree" in network:
        units = f"Chebyshev units of degree {network['degree']}"
    if network["architecture"] == "siren":
        details = f"sine units, ω = {network['omega']:g}"
    elif network["parameterization"] == "ntk":
        details = (
            f"{units} in the NTK parameterisation, w_std = "
            f"{network['w_std']:g}, "
            f"b_std = {network['b_std']:g}"
        )
    else:
        details = f"{units} in the standard parameterisation ({network['init']})"
    if network["scale_inputs"]:
        details += ", inputs scaled to [−1, 1]"
    for name, factor in network["stretch"].items():
        details += f", {name} stretched {figure(factor)} times"
    if network["periodic"]:
        details += f", periodic in {', '.join(network['periodic'])}"
        if network["harmonics"] > 1:
            details += f" with {network['harmonics']} harmonics"
    if network["fourier_scales"]:
        details += (
            f", Fourier features of scale {', '.join(map(figure, network['fourier_scales']))}"
        )
    if network["factorized"]:
        details += ", with factorised weights"
    unit = "block" if network["architecture"] == "piratenet" else "hidden layer"
    layers = f"{network['depth']} {unit}s" if network["depth"] > 1 else f"{network['depth']} {unit}"
    details += _parts(network)
    return f"({network['architecture']}) has {layers} of {network['width']} {details}."


def _parts(network: Summary) -> str:
    """The words for a network that is made of several perceptrons, or else none."""
    if "rank" in network:
        return f", for each coordinate, at rank {network['rank']}"
    if "subdomains" not in network:
        return ""
    count = network["subdomains"]
    if isinstance(count, dict):
        count = " × ".join(map(str, count.values())) or 1
    return f", in each of {count} subdomains with an overlap of {figure(network['overlap'])}"


def shape(table: Summary) -> str:
    """An entry of `[shapes]` in words."""

    def plain(formula: str | float) -> str:
        return formula if isinstance(formula, str) else f"{formula:g}"

    if centre := table.get("ball"):
        place = ", ".join(f"{name} = {plain(x)}" for name, x in centre.items())
        return f"a ball of radius {plain(table['radius'])} about {place}"
    if sides := table.get("box"):
        return "a box, " + ", ".join(
            f"{n} ∈ [{plain(a)}, {plain(b)}]" for n, (a, b) in sides.items()
        )
    if mesh := table.get("mesh"):
        return f"{mesh['file'] or 'a mesh'}, of {len(mesh['faces']):,} triangles"
    if polygon := table.get("polygon"):
        return f"a polygon from {polygon['file']}" if polygon.get("file") else "a polygon"
    return f"where {table['inside']}"
