import os
import shutil

import pytest

from tests.harness import results

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def skipped(project):
    return {entry["path"]: entry["reason"] for entry in project.json("status")["skipped"]}


def test_only_proof_makes_a_folder_rebuildable(project):
    project.write(
        {
            "web/node_modules/m": "m",
            "env/pyvenv.cfg": "",
            "env/bin/python": "",
            "target/CACHEDIR.TAG": TAG,
            "fake/CACHEDIR.TAG": "no signature",
            "mixed/pyvenv.cfg": "",
            "mixed/my_code.py": "",
            "build/out": "o",
        }
    )
    os.mkfifo(project / "pipe")
    project.agent("true")

    assert skipped(project) == {
        "env": "rebuildable",
        "pipe": "special",
        "target": "rebuildable",
        "web/node_modules": "rebuildable",
    }
    assert project.undo()["unwatched"] == ["env", "target", "web/node_modules"]


def test_a_tag_planted_in_a_captured_folder_hides_nothing(project):
    project.write({"src/a": "v0", "../tag": TAG})
    project.agent("cp ../tag src/CACHEDIR.TAG; printf v1 > src/a", "first")
    project.agent("true")

    assert results(project.undo("first")) == {"src/CACHEDIR.TAG": "removed", "src/a": "restored"}


@pytest.mark.parametrize("rules", ["data/\n", "\ufeffdata/\r\n", "!\n[z-a]\n/data\n"])
def test_only_the_ignored_folder_that_is_over_budget_is_skipped(project, rules):
    project.limit(ignored_folder_bytes=1000)
    big = {f"{folder}/{n}": str(n) * 600 for folder in ("data/huge", "tracked") for n in (1, 2)}
    project.write({".gitignore": rules, "data/notes": "n", **big})
    project.agent("true")

    assert skipped(project) == {"data/huge": "over_budget"}


def test_a_change_deep_in_a_folder_over_budget_is_named(project):
    project.gate = False
    project.limit(ignored_folder_files=3)
    project.write({".gitignore": "data", "data/deep/x": "x"} | {f"data/{n}": "" for n in range(5)})
    project.agent("echo y >> data/deep/x")

    assert results(project.undo(status=3)) == {"data": "unrecoverable"}


def test_a_session_keeps_the_scope_that_it_started_with(project):
    project.limit(ignored_folder_bytes=1000)
    project.write({"data/1": "1" * 600, "data/2": "2" * 600})
    project.agent("echo data > .gitignore", "work")
    project.limit(file_bytes=1)
    project.agent("echo x >> data/1", "work")
    project.limit(ignored_folder_bytes=1000)

    assert project.undo("--step", "2")["status"] == "complete"
    project.agent("true")
    assert skipped(project) == {"data": "over_budget"}


def test_files_that_come_into_scope_are_not_taken_for_the_agents(project):
    project.limit(ignored_folder_files=1)
    project.write({".gitignore": "data", "data/1": "1", "data/2": "2"})
    project.agent("true")
    project.limit()
    project.agent("rm data/1")

    assert results(project.undo()) == {"data/1": "restored"}


def test_an_ignored_file_that_keeps_changing_becomes_unknown(project):
    project.write({".gitignore": "*.log", "app.log": "", "notes": ""})
    with project.open(churn_bytes=1000) as workspace:
        session = workspace.start_session()
        for count in range(1, 7):
            with session.step("write"):
                project.write({"app.log": "l" * 300 * count, "notes": "n" * 300 * count})

        assert [(s.path, s.reason) for s in workspace.status().skipped] == [("app.log", "churning")]
        workspace.start_session()
        assert workspace.status().skipped == []


def test_below_the_free_space_floor_a_step_is_refused(project):
    project.limit(free_bytes=2**62)

    assert project.agent("touch ran", status=125)["error"] == "low_space"
    assert project.snapshot() == {}


def test_a_baseline_that_would_cross_the_floor_is_refused_and_a_result_is_unknown(project):
    whole_disk = shutil.disk_usage(project.base).total
    project.write({"a": "a0"})
    project.limit(file_bytes=2 * whole_disk)
    project.agent(f"truncate -s {whole_disk} huge; printf a1 > a")

    assert results(project.undo(status=3)) == {"a": "restored", "huge": "skipped"}
    assert project.agent("true", status=125)["error"] == "low_space"


def test_an_edit_that_keeps_size_and_mtime_is_seen(project):
    project.write({"a": "v0"})
    project.sh("cp -p a ../model; sleep 0.1")
    project.agent("printf v1 > a; touch -r ../model a")

    assert results(project.undo()) == {"a": "restored"}


def test_nesting_past_the_limit_is_unknown(project):
    project.write({"d/" * 205 + "x": "x"})
    project.agent("true")

    assert skipped(project) == {"/".join("d" * 201): "too_deep"}


def test_a_large_tree_is_captured_by_several_processes_and_restored(project):
    project.write({f"d{n % 30}/f{n}": f"{n % 900}\n" * n for n in range(1200)})
    before = project.snapshot()
    project.agent("rm -r d*")

    project.undo()

    assert project.snapshot() == before
    assert list(project.vault.rglob("*.tmp")) == []
    project.amber("audit", "verify")


@pytest.mark.parametrize("text", ["[limits]\nfile_bytes = -1", "[limits]\nsize = 1", "[limits"])
def test_a_bad_configuration_is_named(project, text):
    project.limit()
    (project.home / "config.toml").write_text(text)

    error = project.json("status", status=2)

    assert error["error"] == "bad_config" and "config.toml" in error["message"]
