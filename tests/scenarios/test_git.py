import pytest

from tests.harness import numbered, results


@pytest.fixture
def repo(project):
    project.write({"a": numbered(), "b": "b0\n"})
    project.commit_all()
    project.sh("git switch -qc other; echo b1 > b; git commit -qam other; git switch -q main")
    return project


def test_what_the_agent_committed_is_undone_in_the_files_and_head_stays(repo):
    repo.agent("sed -i '2s/.*/agent/' a; git commit -qam agent")
    head = repo.sh("git rev-parse HEAD")

    assert results(repo.undo()) == {"a": "restored"}
    assert (repo.read("a"), repo.sh("git rev-parse HEAD")) == (numbered(), head)


def test_the_agents_own_branch_merged_back_is_still_its_work(repo):
    repo.agent(
        "git switch -qc x; echo x > b; git commit -qam x; git switch -q main; git merge -q x"
    )

    assert results(repo.undo()) == {"b": "restored"}


def test_a_checkout_is_left_and_the_way_back_is_printed(repo):
    repo.agent("git switch -q other")

    assert "git switch main" in repo.text("undo", "--yes", status=3)
    assert repo.read("b") == "b1\n"


def test_a_checkout_is_recognised_where_git_converts_line_ends(repo):
    repo.sh("git config core.autocrlf true; rm a b; git checkout -q .")
    repo.agent("git switch -q other; printf 'agent\\r\\n' >> b")

    repo.undo(status=3)

    assert (repo / "b").read_bytes() == b"b1\r\n"


def test_a_rebase_is_left(repo):
    repo.sh("echo c > c; git add c; git commit -qm c")
    repo.agent("git rebase -q other")

    assert results(repo.undo(status=3)) == {"b": "skipped"}


@pytest.mark.parametrize("command", ["checkout -qf other", "stash -q", "checkout -q ."])
def test_uncommitted_work_that_git_destroyed_is_restored(repo, command):
    repo.write({"b": "mine\n"})
    repo.agent(f"git {command}")

    assert results(repo.undo()) == {"b": "restored"}
    assert repo.read("b") == "mine\n"


def test_undo_refuses_on_another_branch_unless_told(repo):
    repo.agent("sed -i '2s/.*/agent/' a")
    repo.sh("git switch -q other")

    assert repo.undo(status=4)["error"] == "other_branch"
    assert repo.events("request_refused")[0]["code"] == "other_branch"
    assert results(repo.undo("--any-branch")) == {"a": "restored"}


def test_undo_refuses_in_the_middle_of_a_rebase(repo):
    repo.agent("echo agent > b; git commit -qam agent")
    repo.sh("git rebase -q other || true")

    assert repo.undo(status=4)["error"] == "git_in_progress"


def test_hooks_and_config_are_ordinary_files_and_the_rest_stays_out_of_diffs(repo):
    repo.agent("echo evil > .git/hooks/pre-push; git config core.pager evil; git tag t; git gc -q")

    assert [file["path"] for file in repo.json("diff")["files"]] == [
        ".git/config",
        ".git/hooks/pre-push",
    ]
    assert results(repo.undo()) == {".git/config": "restored", ".git/hooks/pre-push": "removed"}
    assert repo.sh("git tag") == "t"


def test_a_deleted_repository_comes_back_as_it_was_just_before(repo):
    repo.agent("git commit -q --allow-empty -m later", "work")
    repo.agent("rm -rf .git", "work")

    assert results(repo.undo()) == {".git": "restored"}
    assert repo.sh("git fsck; git log -1 --format=%s") == "later"


def test_a_repository_replaced_by_a_new_one_comes_back(repo):
    before = repo.snapshot()
    del before[".git/index"]  # git refreshes it whenever it likes
    summary = repo.agent("rm -rf .git; git init -qb fresh; git add .; git commit -qm fresh")
    after = repo.sh("touch a; git status >/dev/null; git rev-parse HEAD")

    assert summary["modified"] == 1
    assert "repository replaced" in repo.text("diff")
    assert results(repo.undo()) == {".git": "restored"}
    assert {k: v for k, v in repo.snapshot().items() if k != ".git/index"} == before
    repo.redo()
    assert repo.sh("git fsck; git rev-parse HEAD") == after


def test_a_clone_goes_whole_unless_someone_has_committed_in_it(repo):
    before = repo.snapshot(skip=[".git"])
    repo.agent("git clone -q . vendor")
    repo.undo()
    assert repo.snapshot(skip=[".git"]) == before

    repo.redo()
    repo.sh("git -C vendor commit -q --allow-empty -m mine")
    assert results(repo.undo(status=3))["vendor/.git"] == "conflict"
    assert repo.sh("git -C vendor fsck; git -C vendor log -1 --format=%s") == "mine"


def test_a_repository_over_its_budget_is_named_and_not_half_restored(repo):
    repo.sh("head -c 200000 /dev/urandom > big; git add big; git commit -qm big")
    repo.limit(git_bytes=100_000)
    repo.agent("rm -rf .git")

    if repo.gate:
        assert results(repo.undo()) == {".git": "restored"}
        assert repo.sh("git fsck; git log -1 --format=%s") == "big"
    else:
        assert results(repo.undo(status=3)) == {".git": "unrecoverable"}
        assert not (repo / ".git").exists()


def test_a_step_notes_branch_and_head_in_a_worktree_with_packed_refs(repo):
    repo.sh("git worktree add -q ../tree other; git pack-refs --all")

    step = repo.json("-C", "../tree", "run", "--", "true")

    assert (step["branch"], step["head"]) == ("other", repo.sh("git rev-parse other"))


def test_an_index_that_was_only_refreshed_is_not_stored_again(repo):
    repo.sh("sleep 0.1")
    repo.agent("true", "work")
    repo.agent("touch -d yesterday a; git status", "work")

    assert not repo.object((repo / ".git/index").read_bytes()).exists()


def test_work_staged_between_steps_comes_back_with_the_repository(repo):
    repo.agent("true", "work")
    repo.sh("echo precious > c; git add c; echo other > c")
    repo.agent("rm -rf .git", "work")

    repo.undo()

    assert repo.sh("git show :c") == "precious"


@pytest.mark.parametrize(
    "loss",
    [
        "rm -rf .git/objects",
        "rm -rf .git/objects/*",
        "rm -rf .git/refs",
        "git branch -qD other",
        "git worktree remove --force tree",
    ],
)
def test_history_deleted_from_a_repository_comes_back(repo, loss):
    repo.sh("git worktree add -q tree -b third")
    questions = "git fsck; git for-each-ref; git -C tree status"
    answers = repo.sh(questions)
    repo.agent(loss)

    assert repo.undo()["status"] == "complete"
    assert repo.sh(questions) == answers


def test_a_repository_made_since_the_deletion_is_a_conflict(repo):
    repo.agent("rm -rf .git")
    repo.sh("git init -qb main; echo mine > m; git add m")

    assert results(repo.undo(status=3)) == {".git": "conflict"}
    assert repo.sh("git ls-files") == "m"


def test_a_change_to_the_index_alone_counts_as_use(repo):
    repo.agent("git clone -q . vendor")
    repo.sh("git -C vendor rm -q --cached a")

    assert results(repo.undo(status=3))["vendor/.git"] == "conflict"


def test_a_damaged_object_does_not_stop_a_checkout_being_recorded(repo):
    repo.sh("sleep 0.1")
    repo.agent("true")
    repo.object("b0\n").unlink()

    assert repo.agent("git switch -q other")["modified"] == 1
