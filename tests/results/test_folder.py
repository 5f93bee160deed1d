"""Nothing in a result's folder is lost. The results here are made up, so nothing is trained."""

import concurrent.futures
import contextlib
import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pinntk
from pinntk.cli.commands import app
from pinntk.results import names
from pinntk.results.folder import RunFolder
from pinntk.results.succession import UNFINISHED_CURE

TESTS = Path(__file__).parents[1]
PAGE = "<title>A study · pinntk</title>"
OPERATIONS = ("replace", "rename", "fsync", "mkdir", "rmdir", "unlink", "link")


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(pinntk.Result, "html", lambda _: PAGE)
    monkeypatch.setattr(pinntk.Table, "html", lambda _: PAGE)


def made(weight=1.0, **keys):
    summary = {"format": 1, "job": "analyse", "study": {"title": "A study"}, "seed": 0}
    summary |= {"precision": "float64", "device": "cpu", "versions": {"pinntk": "0"}, "rows": {}}
    summary |= {"has_network": True, "notes": [], "arrays_checksum": None, "numerics": 7}
    return pinntk.Result(summary | keys, {"model/w": np.full(3, weight)})


def cure(errors, finished=False):
    """A cure whose latest trial is its best."""
    trials = [
        {"overrides": {"n": number}, "status": "finished", "estimated_error": error}
        for number, error in enumerate(errors)
    ]
    story = {"target": 1e-9, "minutes": 1, "trials": trials}
    notes = [] if finished else [UNFINISHED_CURE]
    return made(errors[-1], job="cure", cure=story, notes=notes, study={"n": len(errors)})


def weight(folder):
    return pinntk.load(folder).arrays["model/w"][0]


def contents(folder):
    """Every file but the lock, by its name."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != names.LOCK]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def add(folder, files):
    opened = RunFolder(folder)
    opened.read()
    opened.add(files)


def write_cure(folder, result, text="n = 1\n", final=True):
    RunFolder(folder).write(result, final=final, extra=lambda: {names.CURED: text})


def table(name="format1-sweep"):
    return pinntk.load(TESTS / name)


@pytest.mark.parametrize(
    "other",
    [
        made(np.nextafter(1, 2)),  # as other Python functions or a model of one's own give
        made(seed=1),
        made(precision="float32"),
        made(numerics=8),
        made(job="solve"),
        made(study={"title": "A study", "target": 0.5}),
        pinntk.Result(made(missing={"model": "it diverged"}).summary, {}),
    ],
)
def test_another_result_moves_the_earlier_one_aside_with_its_figures(other, tmp_path, caplog):
    made().save(tmp_path)
    add(tmp_path, {"figures/loss.png": b"picture"})
    before = contents(tmp_path)
    other.save(tmp_path)
    assert contents(tmp_path / "earlier-1") == before
    assert visible(tmp_path) == ["arrays.npz", "earlier-1", "report.html", "summary.json"]
    assert f"moved to {tmp_path / 'earlier-1'}" in caplog.text
    made(5.0).save(tmp_path)
    assert pinntk.load(tmp_path / "earlier-2")["seed"] == other["seed"]
    assert (weight(tmp_path), weight(tmp_path / "earlier-1")) == (5, 1)


def test_the_same_run_replaces_itself_and_keeps_its_figures(tmp_path):
    made().save(tmp_path)
    add(tmp_path, {"figures/loss.png": b"picture"})
    made(study={"title": "Renamed"}).save(tmp_path)
    assert visible(tmp_path) == ["arrays.npz", "figures", "report.html", "summary.json"]
    assert pinntk.load(tmp_path)["study"]["title"] == "Renamed"


def test_an_early_stage_of_a_run_never_replaces_a_later_one(tmp_path):
    early, late = made(distance=None), made(distance=0.5)
    RunFolder(tmp_path).write(early, final=False)
    late.save(tmp_path)
    before = contents(tmp_path)
    RunFolder(tmp_path).write(early, final=False)
    assert contents(tmp_path) == before and "earlier-1" not in visible(tmp_path)
    early.save(tmp_path)
    assert pinntk.load(tmp_path / "earlier-1")["distance"] == 0.5


def test_a_cure_that_goes_on_never_replaces_its_stored_best(tmp_path):
    write_cure(tmp_path, cure([0.7, 1e-3, 1e-8]), "best", final=False)
    before = contents(tmp_path)
    for replayed in ([0.7], [0.7, 1e-3]):
        write_cure(tmp_path, cure(replayed), "worse", final=False)
    assert contents(tmp_path) == before
    write_cure(tmp_path, cure([0.7, 1e-3, 1e-8, 1e-10]), "better", final=False)
    assert weight(tmp_path) == 1e-10 and "earlier-1" not in visible(tmp_path)
    write_cure(tmp_path, cure([0.7, 1e-3], finished=True))
    assert weight(tmp_path / "earlier-1") == 1e-10
    assert (tmp_path / "earlier-1/cured.toml").read_text() == "better"


@pytest.mark.parametrize("name", ["report.html", "cured.toml", "summary.json", "arrays.npz"])
def test_even_the_same_run_moves_a_result_aside_that_was_edited(name, tmp_path):
    def write():
        texts = {names.CURED: "n = 1\n", names.REPORT: PAGE}
        RunFolder(tmp_path).write(cure([0.1], finished=True), final=True, extra=lambda: texts)

    write()
    with (tmp_path / name).open("ab") as file:
        file.write(b"\n")
    before = contents(tmp_path)
    write()
    assert contents(tmp_path / "earlier-1") == before


def test_a_new_report_moves_only_what_was_edited(tmp_path, caplog):
    made().save(tmp_path)
    add(tmp_path, {"figures/a.svg": b"1", "figures/b.svg": b"1"})
    (tmp_path / "figures/a.svg").write_text("pinntk report, retouched")
    add(tmp_path, {"figures/a.svg": b"2", "figures/b.svg": b"2", "report.html": b"2"})
    assert contents(tmp_path / "earlier-1") == {"figures/a.svg": b"pinntk report, retouched"}
    assert (tmp_path / "figures/a.svg").read_text() == "2" and "earlier-1" in caplog.text


def test_a_report_is_not_added_to_a_result_that_has_replaced_its_own(tmp_path):
    made().save(tmp_path)
    reader = RunFolder(tmp_path)
    reader.read()
    made(2.0).save(tmp_path)
    with pytest.raises(pinntk.InputError, match="another command"):
        reader.add({"report.html": b"of the first"})


def test_the_users_files_stay_where_they_are(tmp_path):
    own = {"notes.txt": b"a", "figures/mine.png": b"b", "runs/log/a": b"c", "cured.toml": b"d"}
    for name, content in own.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    made().save(tmp_path)
    add(tmp_path, {"figures/loss.png": b"picture"})
    with pytest.raises(pinntk.InputError, match="did not write"):
        add(tmp_path, {"figures/mine.png": b"picture"})
    table().save(tmp_path)
    made(2.0).save(tmp_path)
    assert own.items() < contents(tmp_path).items()
    assert not own.keys() & contents(tmp_path / "earlier-1").keys()


@pytest.mark.parametrize("name", names.RUN_FILES)
def test_a_file_that_the_user_put_in_place_of_ours_is_refused(name, tmp_path):
    made().save(tmp_path)
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(pinntk.InputError, match="did not write"):
        made().save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", names.RUN_FILES)
@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_something_of_the_users_under_one_of_our_names_is_refused(name, kind, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    if kind == "file":
        (out / name).write_text('{"mine": 1}')
    elif kind == "folder":
        (out / name).mkdir()
    else:
        made().save(tmp_path / "elsewhere")
        (out / name).symlink_to(tmp_path / "elsewhere" / name)
    before = contents(tmp_path)
    with pytest.raises(pinntk.InputError, match="did not write"):
        made(2.0).save(out)
    assert contents(tmp_path) == before and os.listdir(out) == [name]


def test_a_cured_study_finds_its_data_from_where_it_is_moved_and_stays_while_in_use(tmp_path):
    out = tmp_path / "out"
    (tmp_path / "seen.csv").write_text("x,m\n0.5,2\n")
    text = '# mine\n[domain]\nx = [0, 1]\n[terms.a]\nequation = "u = m"\npoints = "../seen.csv"\n'
    write_cure(out, cure([0.1], finished=True), text)
    RunFolder(out, inputs=[out / "cured.toml"]).write(made(), final=True)
    assert (out / "cured.toml").read_text() == text
    made(2.0).save(out)
    assert not (out / "cured.toml").exists()
    for moved in ("earlier-1", "earlier-2"):
        assert pinntk.load_study(out / moved / "cured.toml").terms["a"].points.columns
        assert "# mine" in (out / moved / "cured.toml").read_text()


@pytest.mark.parametrize("name", ["format1", "format1-model", "format1-sweep", "format1-compare"])
def test_a_folder_without_a_manifest_is_as_safe(name, tmp_path):
    folder = shutil.copytree(TESTS / name, tmp_path / name)
    (folder / "figures").mkdir()
    (folder / "report.html").write_text(PAGE + "with a remark by hand")
    (folder / "figures/loss.svg").write_text("<svg>pinntk report</svg>")
    before = contents(folder)
    (folder / "figures/mine.svg").write_text("<svg/>")
    made().save(folder)
    assert before.items() < contents(folder / "earlier-1").items()
    assert visible(folder / "figures") == ["mine.svg"] and not (folder / "runs").exists()
    assert pinntk.load(folder / "earlier-1").summary == pinntk.load(TESTS / name).summary


def test_tables_take_their_runs_along_and_leave_them_for_reuse(tmp_path, monkeypatch):
    monkeypatch.setattr("pinntk.results.folder.NUMERICS", 1)  # as these runs have
    made().save(tmp_path)
    for name in ("format1-sweep", "format1-sweep", "format1-compare"):
        table(name).save(tmp_path)
    assert weight(tmp_path / "earlier-1") == 1 and not (tmp_path / "arrays.npz").exists()
    assert len(visible(tmp_path / "runs")) == 4 and len(visible(tmp_path / "earlier-2/runs")) == 2
    held = pinntk.load(tmp_path)
    made().save(tmp_path)
    assert not (tmp_path / "runs").exists() and not (tmp_path / "results.csv").exists()
    assert held.result(0).summary == table("format1-compare").result(0).summary
    shutil.rmtree(tmp_path / "earlier-3")
    assert pinntk.load(tmp_path / "earlier-2").result(0).summary == table().result(0).summary


def test_a_run_of_a_sweep_is_not_displaced(tmp_path):
    table().save(tmp_path)
    with pytest.raises(pinntk.InputError, match="its sweep relies on"):
        made().save(tmp_path / "runs" / table()["run"][0])
    assert pinntk.load(tmp_path).result(0).summary == table().result(0).summary


def test_commands_at_once_each_leave_a_whole_result(tmp_path):
    made(0.0).save(tmp_path)

    def command(number):
        made(float(number)).save(tmp_path)
        return weight(tmp_path)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(command, range(1, 9)))
    assert sorted(map(weight, [tmp_path, *tmp_path.glob("earlier-*")])) == list(range(9))


def test_commands_at_once_do_not_displace_each_other_at_every_stage(tmp_path):
    one, other = RunFolder(tmp_path), RunFolder(tmp_path)
    for stage in range(1, 4):
        one.write(made(stage), final=False)
        other.write(made(-stage), final=False)
    assert (weight(tmp_path), len(list(tmp_path.glob("earlier-*")))) == (-3, 1)


@contextlib.contextmanager
def before_each_operation(hook):
    """Calls `hook` before each operation that changes the disk, but for the hook's own."""
    busy = []

    def hooked(operation):
        def call(*arguments, **keywords):
            if not busy:
                busy.append(True)
                try:
                    hook()
                finally:
                    busy.clear()
            return operation(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in OPERATIONS:
            patch.setattr(os, name, hooked(getattr(os, name)))
        yield


def a_cure_with_figures(folder):
    write_cure(folder, cure([0.1], finished=True))
    add(folder, {"figures/loss.png": b"picture", "report.html": PAGE.encode()})


CHANGES = {
    "another run": (a_cure_with_figures, lambda folder: made(2.0).save(folder)),
    "a later stage": (made().save, made(distance=0.5).save),
    "a run after a table": (lambda folder: table().save(folder), made().save),
    "a report": (a_cure_with_figures, lambda folder: add(folder, {"figures/loss.png": b"new"})),
}


@pytest.fixture(params=CHANGES)
def change(request, tmp_path):
    """A folder, a change of it, and its whole content before and after that."""
    first, second = CHANGES[request.param]
    first(tmp_path / "start")
    second(shutil.copytree(tmp_path / "start", tmp_path / "end"))
    return tmp_path / "start", second, contents(tmp_path / "start"), contents(tmp_path / "end")


def settled(folder):
    """The folder's content once it has been opened. Drafts may be left until the next write."""
    pinntk.load(folder)
    return {name: data for name, data in contents(folder).items() if ".partial" not in name}


def test_a_process_that_is_killed_at_any_instant_leaves_the_old_or_the_new(change, tmp_path):
    start, second, old, new = change
    states = []

    def snapshot(folder):
        states.append(shutil.copytree(folder, tmp_path / f"killed-{len(states)}"))

    with before_each_operation(lambda: snapshot(start)):
        second(start)
    # The process that recovers may be killed too.
    halfway = [state for state in states if (state / names.STAGING / "journal.json").exists()]
    halfway = halfway[len(halfway) * 2 // 3]
    with before_each_operation(lambda: snapshot(halfway)):
        pinntk.load(halfway)
    found = [settled(state) for state in states]
    assert old in found and new in found and all(one in (old, new) for one in found)
    for state in states[::4]:
        second(state)
        assert contents(state) == new


@pytest.mark.parametrize(
    ("error", "lasting"),
    [(OSError(errno.ENOSPC, "No space left on device"), True), (KeyboardInterrupt(), False)],
)
def test_a_failure_of_any_operation_leaves_the_old_or_the_new(change, error, lasting, tmp_path):
    start, second, old, new = change
    found, calls = [], []

    def failing():
        calls.append(None)
        if len(calls) == len(found) + 1 or (lasting and len(calls) > len(found)):
            raise error

    while not found or len(calls) >= len(found):
        calls.clear()
        folder = shutil.copytree(start, tmp_path / f"failed-{len(found)}")
        with before_each_operation(failing), contextlib.suppress(type(error), pinntk.InputError):
            second(folder)
        found.append(settled(folder))
    assert found[0] == old and found[-1] == new and all(one in (old, new) for one in found)


def test_a_manifest_names_nothing_outside_its_folder(tmp_path):
    made().save(tmp_path / "out")
    (tmp_path / "mine.csv").write_text("mine")
    (tmp_path / "out" / names.MANIFEST).write_text(json.dumps({"result": {"../mine.csv": None}}))
    made(2.0).save(tmp_path / "out")
    assert (tmp_path / "mine.csv").exists() and weight(tmp_path / "out/earlier-1") == 1


def output(path, content):
    with RunFolder(path.parent).output(path.name) as file:
        file.write(content)


def test_an_output_replaces_only_an_earlier_output_that_is_as_it_was_written(tmp_path):
    table().save(tmp_path)
    for content in (b"first", b"second"):
        output(tmp_path / "u.csv", content)
    made().save(tmp_path / "run")
    np.savetxt(tmp_path / "mine.csv", np.eye(2), "%.17e", ",", header="x,u", comments="")
    (tmp_path / "link.csv").symlink_to(tmp_path / "u.csv")
    assert (tmp_path / "u.csv").read_text() == "second"
    (tmp_path / "u.csv").write_text("second, with a remark")
    before = contents(tmp_path)
    for name, message in [
        ("results.csv", "belongs to the result"),
        ("mine.csv", "did not write"),
        ("link.csv", "did not write"),
        ("u.csv", "was changed"),
    ]:
        with pytest.raises(pinntk.InputError, match=message):
            output(tmp_path / name, b"third")
    output(tmp_path / "mine.csv", before["mine.csv"])  # which changes nothing, and so is no loss
    assert contents(tmp_path) == before


def test_an_output_can_be_written_again_after_a_kill_at_any_instant(tmp_path):
    output(tmp_path / "out/u.csv", b"old")
    states = []

    def snapshot():
        states.append(shutil.copytree(tmp_path / "out", tmp_path / f"killed-{len(states)}"))

    with before_each_operation(snapshot):
        output(tmp_path / "out/u.csv", b"new")
    assert {(state / "u.csv").read_text() for state in states} == {"old", "new"}
    for state in states:
        output(state / "u.csv", b"again")
        assert (state / "u.csv").read_text() == "again"


def test_a_bad_study_moves_nothing(tmp_path):
    made().save(tmp_path)
    before = contents(tmp_path)
    for command in ("analyse", "solve", "cure", "sweep", "compare"):
        arguments = [command, "poisson", "--set", "terms.pde.equation=u = foo", "--out", tmp_path]
        assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 2
    assert contents(tmp_path) == before


def with_a_private_column(folder):
    """Gives the stored studies in `folder` a table as the released code stored it."""
    for path in folder.glob("**/summary.json"):
        summary = json.loads(path.read_text())
        columns = {"x": [0.1, 0.9], "m": [1.0, 2.0], "salary": [3.0, 4.0]}
        term = {"equation": "<operator>", "rhs": "m", "points": {"columns": columns}}
        summary["study"]["terms"]["seen"] |= term
        path.write_text(json.dumps(summary))


@pytest.mark.parametrize("name", ["format1-model", "format1-sweep"])
def test_saving_an_old_result_leaves_its_unused_columns_behind(tmp_path, name):
    with_a_private_column(shutil.copytree(TESTS / name, tmp_path / "old"))
    pinntk.load(tmp_path / "old").save(tmp_path / "new")
    for path in (tmp_path / "new").glob("**/summary.json"):
        term = json.loads(path.read_text())["study"]["terms"]["seen"]
        assert term["equation"] == "<operator>" and list(term["points"]["columns"]) == ["x", "m"]
    assert "seen" in pinntk.load(tmp_path / "new").summary["study"]["terms"]


def test_stale_runs_leave_with_their_table(tmp_path):
    folder = shutil.copytree(TESTS / "format1-sweep", tmp_path / "sweep")
    pinntk.load(TESTS / "format1-compare").save(folder)
    for place, job in ((folder, "compare"), (folder / "earlier-1", "sweep")):
        assert sorted(os.listdir(place / "runs")) == sorted(
            os.listdir(TESTS / f"format1-{job}/runs")
        )
