from tests.harness import numbered, reasons, results, snapshot


def test_shell_commands_are_undone_even_if_they_fail(project):
    project.write({"a": "a", "b": "b", "c": "c"})
    before = project.snapshot()
    project.agent("echo x > a; mv b d; rm c; exit 1", status=1)

    assert project.undo()["status"] == "complete"
    assert project.snapshot() == before


def test_ignored_files_come_back_after_git_clean(project):
    project.write({".gitignore": ".env\ndata/\nnode_modules/\n"})
    project.commit_all()
    project.write({".env": "A=1\n", "data/deep/x": "x", "node_modules/m/index.js": "m"})
    before = project.snapshot(skip=[".git"] if project.gate else [".git", "node_modules"])
    project.agent("git clean -fdxq")

    report = project.undo(status=0 if project.gate else 3)

    assert project.snapshot(skip=[".git"]) == before
    assert results(report)["node_modules"] == ("restored" if project.gate else "unrecoverable")


def test_an_uncommitted_edit_comes_back_after_a_hard_reset(project):
    project.write({"a": numbered(), "b": "b0\n"})
    project.commit_all()
    project.sh("echo b1 > b; git commit -qam second; sed -i '2s/.*/mine/' a")
    old, new = project.sh("git rev-parse HEAD HEAD~1").split()
    project.agent("git reset -q --hard HEAD~1")

    preview = project.text("undo", "--dry-run")
    report = project.undo()

    assert project.read("a") == numbered(line2="mine")
    assert project.sh("git rev-parse HEAD") == new
    (move,) = report["git"]
    assert (move["before"]["commit"], move["after"]["commit"]) == (old, new)
    assert old[:12] in preview and new[:12] in preview
    project.sh(move["command"])
    assert project.sh("git status --porcelain") == "M a"


def test_nested_repositories_are_recorded_like_any_folder(project):
    project.write({"one/a": "a", "two/b": "b"})
    project.sh("git init -q; git init -q two; cd one; git init -q; git add a; git commit -qm a")
    before = project.snapshot()
    project.agent("echo x > one/a; echo x > one/new; echo x > two/b; echo x > two/new")

    assert project.undo()["status"] == "complete"
    assert project.snapshot() == before


def test_the_whole_folder_comes_back_with_its_repository(project):
    project.write({"a": "committed", "src/b": "b"})
    project.commit_all()
    project.write({"a": "dirty", ".env.local": "KEY=1"})
    before = project.snapshot()
    project.agent(f"rm -rf {project.root}")
    assert not project.root.exists()

    report = project.undo()

    assert results(report)[".git"] == "restored"
    assert project.snapshot() == before
    assert project.sh("git fsck; git log --format=%s") == "start"
    project.redo()
    assert not project.root.exists()
    project.undo()
    assert snapshot(project.root) == before
    project.amber("audit", "verify")


def test_a_file_over_the_size_limit_stays_and_is_named(project):
    project.limit(file_bytes=1000)
    project.write({"big": "x" * 2000})
    project.agent("printf more >> big; head -c 2000 /dev/zero > created")

    report = project.undo(status=3)

    assert results(report) == {"big": "unrecoverable", "created": "skipped"}
    assert "size limit" in reasons(report)["big"]
    assert project.read("big") == "x" * 2000 + "more"
    assert (project / "created").exists()


def test_a_file_that_grows_past_the_size_limit_comes_back(project):
    project.limit(file_bytes=1000)
    project.write({"a": "x" * 900})
    project.agent("head -c 900 /dev/zero >> a")

    assert results(project.undo()) == {"a": "restored"}
    assert project.read("a") == "x" * 900


def test_an_unreadable_file_and_no_git_stop_nothing(project):
    project.write({"locked": "l", "closed/x": "x", "a": "a0"})
    project.commit_all()
    project.sh("chmod 0 locked closed")
    project.env["PATH"] = "/nonexistent"
    project.amber("run", "--", "/bin/sh", "-c", "printf a1 > a")

    assert results(project.undo()) == {"a": "restored"}
    skipped = {entry["path"]: entry["reason"] for entry in project.json("status")["skipped"]}
    assert skipped == {"closed": "unreadable", "locked": "unreadable"}
    (project / "closed").chmod(0o755)


def test_files_in_a_folder_that_became_readable_are_not_taken_for_new(project):
    project.write({"closed/x": "x"})
    project.sh("chmod 0 closed")
    project.agent("chmod 755 closed")

    if project.gate:
        assert results(project.undo()) == {"closed": "restored"}
        project.sh("chmod 755 closed")
    else:
        assert set(results(project.undo(status=3)).values()) == {"unrecoverable"}
    assert project.read("closed/x") == "x"


def test_a_skipped_folder_that_was_renamed_is_never_deleted(project):
    project.write({"node_modules/m/index.js": "m"})
    project.agent("mv node_modules kept")

    done = results(project.undo(status=3))

    assert done["kept"] == "skipped"
    assert done["node_modules"] == ("restored" if project.gate else "unrecoverable")
    assert project.read("kept/m/index.js") == "m"


def test_what_may_be_the_last_copy_of_a_lost_file_stays(project):
    project.limit(file_bytes=100_000)
    project.sh("seq 30000 > big.csv; seq 9 > a")
    project.agent("gzip big.csv; mv a a.bak; echo new > a; echo x > other")
    project.sh("echo mine > a")

    assert results(project.undo(status=3)) == {
        "a": "conflict",
        "a.bak": "skipped",
        "big.csv": "restored" if project.gate else "unrecoverable",
        "big.csv.gz": "removed" if project.gate else "skipped",
        "other": "removed",
    }


def test_a_file_moved_in_from_an_uncaptured_place_stays(project):
    project.write({"node_modules/p/patched": "p", "../thesis": "t", "../model": "m"})
    project.sh("sleep 0.1")
    project.agent("mv node_modules old; touch old/x; mv ../thesis .; cp -p ../model .")

    project.undo(status=3)

    top = "node_modules" if project.gate else "old"
    assert project.snapshot().keys() == {top, f"{top}/p", f"{top}/p/patched", "thesis"}
