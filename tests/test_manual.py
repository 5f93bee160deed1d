"""Runs the examples of the README and of every page in docs/, each page in an empty folder.

Python blocks share one namespace. A TOML block is a study, or a change to the last one. Commands
are parsed and their studies built, and run only in the tutorials.

A comment on the line above a block can mark it:

    <!-- file: obs.csv -->       save it under this name, for the blocks below
    <!-- prints: some words -->  its output must contain them
    <!-- not run: the reason -->
    <!-- needs: torch -->        anywhere, skips the page without that library
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.results.values import split_options
from pinntk.study.experiment import Experiment
from pinntk.study.load import parse_override

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (file|prints|not run): ([^\n]+) -->\n+)?```(\w*)\n(.*?)^```", re.S | re.M
)


def build(study, overrides=None):
    problem = Experiment(pinntk.load_study(study, overrides)).problem
    problem.exact(problem.test_points())


def merged(study, change):
    both = {key for key, value in change.items() if isinstance(value, dict) and key in study}
    return study | change | {key: merged(study[key], change[key]) for key in both}


def commands(script):
    """The words after each `pinntk` that is a command, and the file that its output goes to."""
    script = re.sub(r"\$\{?\w+\}?", "1", script.replace("\\\n", " "))
    for line in script.splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        pattern = r"(?:^|[;&|]\0|run\0|=[^\0]*\0)pinntk\0(.*?)(?:>\0([^\0]*)|(?=[;&|]+\0)|$)"
        for arguments, output in re.findall(pattern, "".join(f"{word}\0" for word in words)):
            yield arguments.split("\0")[:-1], output


def check_command(arguments, output):
    group = typer.main.get_command(app)
    if arguments[0].startswith("-"):
        assert arguments[0] in ["--help", *(name for p in group.params for name in p.opts)]
        return
    command = group.commands[arguments[0]]
    given = command.make_context("pinntk", [a for a in arguments[1:] if a != "--help"]).params
    if arguments[0] == "examples" and given["name"]:
        Path(output or "example.toml").write_text(pinntk.examples()[given["name"]], "utf-8")
    fixed = dict(map(parse_override, given.get("overrides") or ()))
    varied = split_options(given.get("vary") or ())
    changes = [dict([parse_override(f"{k}={v}")]) for k, values in varied.items() for v in values]
    for study in given.get("studies") or filter(None, [given.get("study")]):
        if not (study.endswith(".toml") or study.isupper()) or Path(study).exists():
            for change in changes or [{}]:
                pinntk.load_study(study, fixed | change)
            build(study, fixed | (changes[0] if changes else {}))


def run_command(arguments, output):
    done = CliRunner().invoke(app, arguments, env={"COLUMNS": "500"}, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    if output:
        Path(output).write_text(done.stdout, "utf-8")
    return done.stdout


def run_page(text, capsys, in_full=False):
    names, study = {"__name__": "manual"}, tomllib.loads(pinntk.examples()["poisson"])
    for mark, note, language, block in BLOCK.findall(text):
        if mark == "file":
            Path(note).write_text(block, "utf-8")
        if language == "python":
            code = compile(block, block.partition("\n")[0], "exec")
            if mark not in ("file", "not run"):
                capsys.readouterr()
                exec(code, names)
                assert mark != "prints" or note in capsys.readouterr().out
        elif language == "toml":
            table = tomllib.loads(block)
            if mark != "not run" and not {"project", "tool"} & set(table):
                study = table if "domain" in table else study
                build(merged(study, table))
        elif language == "sh" and in_full:
            printed = "".join(run_command(*command) for command in commands(block))
            assert mark != "prints" or note in printed
        elif language in ("sh", "bash", "shell") and mark != "not run":
            for command in commands(block):
                check_command(*command)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p.parent.name in ("tutorials", "own")))
        for p in PAGES
    ],
    ids=lambda page: page.stem,
)
def test_a_page_runs_and_its_links_lead_somewhere(page, capsys):
    text = page.read_text("utf-8")
    assert len(re.findall("^ *```", text, re.M)) == 2 * len(BLOCK.findall(text))
    for target in re.findall(r"\]\(([\w./-]+\.\w+)[)#]", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), target
    for library in re.findall(r"<!-- needs: (\w+) -->", text):
        pytest.importorskip(library)
    run_page(text, capsys, in_full=page.parent.name == "tutorials")


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("sh\npip install uv && uv run pinntk analyze poisson --sed 3 | tee log", "--sed"),
        ("sh\nA=1 pinntk spectrum poisson \\\n  --set network.widht=3  # why", "widht"),
        (
            "sh\npinntk examples wave > a.toml; pinntk sweep a.toml --vary 'define.c=1,z('",
            "partner",
        ),
        ('toml\n[terms.pde]\nequation = "u = zeta"', "zeta"),
        ("python\nprint(absent)", "absent"),
    ],
)
def test_a_wrong_example_is_caught(block, message, capsys):
    with pytest.raises(Exception, match=message):
        run_page(f"```{block}\n```\n", capsys)
