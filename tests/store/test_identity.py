import shutil

from tests.harness import AMBER, results


def _recorded(project):
    project.write({"a": "v0", "sub/b": "b"})
    project.agent("printf v1 > a")
    return project.json("status")["workspace"]


def test_history_follows_a_move(project):
    workspace = _recorded(project)
    project.root = project.root.rename(project.base / "moved")

    assert project.json("status")["workspace"] == workspace
    assert results(project.undo()) == {"a": "restored"}
    assert project.events("workspace_bound")[0]["reason"] == "moved"


def test_a_copy_is_a_new_workspace_that_shares_objects(project):
    workspace = _recorded(project)
    objects = set(project.vault.rglob("*.obj"))
    shutil.copytree(project.root, project.base / "copy")

    assert project.json("-C", "../copy", "status")["recorded"] is False
    assert project.json("-C", "../copy", "adopt", workspace, status=4)["error"] == "folder_exists"
    project.amber("-C", "../copy", "run", "--", "true")
    assert project.json("status", "-C", "../copy")["workspace"] != workspace
    assert set(project.vault.rglob("*.obj")) == objects


def test_a_folder_replaced_during_a_step_is_the_same_workspace(project):
    workspace = _recorded(project)
    project.agent("cd ..; rm -r project; mkdir project; echo new > project/new")

    assert project.json("status")["workspace"] == workspace
    project.undo()
    assert project.snapshot().keys() == {"a", "sub", "sub/b"}


def test_a_folder_recreated_at_another_time_is_new_until_adopted(project):
    workspace = _recorded(project)
    project.sh("cd ..; cp -a project copy; rm -r project; mv copy project")

    assert "amber adopt" in project.undo(status=1)["hint"]
    assert b"amber adopt" in project.amber("run", "--", "true").stderr
    assert project.json("adopt")["workspace"] == workspace
    assert results(project.undo()) == {"a": "restored"}


def test_there_is_nothing_to_adopt_in_a_fresh_folder(project):
    assert project.json("adopt", status=1)["error"] == "nothing_to_adopt"


def test_the_workspace_is_the_nearest_under_record_else_the_git_top_level(project):
    project.write({"sub/deep/a": "a", "nested/b": "b"})
    project.sh("git init -q; git init -q nested")
    project.amber("-C", "sub/deep", "run", "--", "sh", "-c", "rm a")

    assert project.json("-C", "nested", "status")["root"] == str(project.root)
    assert results(project.json("-C", "sub", "undo", "-y", "--path", "deep")) == {
        "sub/deep/a": "restored"
    }


def test_undo_works_from_a_shell_whose_folder_was_deleted(project):
    project.write({"a": "a"})
    amber = " ".join(AMBER)
    project.sh(f'export PWD; {amber} run -- rm -r "$PWD"; {amber} undo --yes')

    assert project.read("a") == "a"


def test_home_and_root_are_refused(project):
    for folder in (project.env["HOME"], "/"):
        assert project.json("-C", folder, "run", "--", "true", status=125)["error"] == "too_wide"


def test_an_empty_git_folder_above_is_no_repository(project):
    (project.base / ".git").mkdir()
    project.agent("true")

    assert project.json("status")["root"] == str(project.root)


def test_a_dotfiles_repository_does_not_make_home_the_workspace(project):
    project.sh("git init -q $HOME; mkdir $HOME/work")
    work = f"{project.env['HOME']}/work"
    project.amber("-C", work, "run", "--", "true")

    assert project.json("-C", work, "status")["root"] == work


def test_a_vault_inside_the_workspace_is_refused(project):
    project.env["AMBER_VAULT"] = str(project / "vault")

    assert project.agent("true", status=125)["error"] == "vault_in_workspace"
    assert project.snapshot() == {}
