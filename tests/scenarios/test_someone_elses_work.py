from tests.harness import digest, numbered, reasons, results


def test_an_edit_elsewhere_in_the_file_stays(project):
    project.write({"a": numbered()})
    project.agent("sed -i '2s/.*/agent/' a")
    project.sh("sed -i '25s/.*/person/' a")

    report = project.undo()

    assert (report["status"], results(report)) == ("complete", {"a": "merged"})
    assert project.read("a") == numbered(line25="person")


def test_an_overlapping_edit_is_a_named_conflict_and_the_rest_goes_ahead(project):
    project.write({"a": numbered(), "b": numbered(20)})
    project.agent("sed -i '2s/.*/agent/' a b")
    project.sh("sed -i '2s/.*/person/' a")

    report = project.undo(status=3)

    assert (report["status"], results(report)) == ("partial", {"a": "conflict", "b": "restored"})
    assert project.read("a") == numbered(line2="person")
    assert project.read("b") == numbered(20)
    assert project.events("undo_incomplete")[0]["left"][0]["path"] == "a"


def test_each_session_is_undone_alone(project):
    project.write({"a": "a0", "b": "b0"})
    project.agent("printf a1 > a", "one")
    project.agent("printf b1 > b", "two")
    project.agent("cat a b", "three")
    times = [(project / name).stat().st_ctime_ns for name in "ab"]

    assert project.undo("three")["status"] == "nothing"
    assert [(project / name).stat().st_ctime_ns for name in "ab"] == times
    assert results(project.undo("one")) == {"a": "restored"}
    assert (project.read("a"), project.read("b")) == ("a0", "b1")
    assert (project / "b").stat().st_ctime_ns == times[1]


def test_untracked_files_of_others_stay(project):
    project.write({"app": "v0"})
    project.commit_all()
    project.write({"out/1": "one"})
    project.agent("printf v1 > app; printf two > out/2")
    project.write({"notes": "mine"})

    assert results(project.undo()) == {"app": "restored", "out/2": "removed"}
    assert (project.read("out/1"), project.read("notes")) == ("one", "mine")
    assert not (project / "out/2").exists()
    assert project.text("cat", digest("two")) == "two"


def test_head_index_and_stash_are_untouched(project):
    project.write({"a": "a0", "s": "s0"})
    project.commit_all()
    project.sh("echo s1 > s; git stash -q")
    project.agent("printf a1 > a")
    project.sh("echo b > b; git add b; git commit -qm b; echo c > c; git add c")
    repository = {k: v for k, v in project.snapshot().items() if k.startswith(".git/")}

    assert results(project.undo()) == {"a": "restored"}
    assert {k: v for k, v in project.snapshot().items() if k.startswith(".git/")} == repository


def test_a_second_undo_leaves_the_same_edit_made_by_hand(project):
    project.write({"a": "v0"})
    project.agent("printf v1 > a")
    project.undo()
    project.write({"a": "v1"})

    assert project.undo()["status"] == "nothing"
    assert project.read("a") == "v1"


def test_a_change_already_reverted_by_hand_counts_as_undone(project):
    project.write({"a": "v0"})
    project.agent("printf v1 > a")
    project.write({"a": "v0"})
    assert project.undo()["status"] == "nothing"
    project.write({"a": "v1"})

    assert project.undo()["status"] == "nothing"
    assert project.read("a") == "v1"


def test_redo_brings_back_the_last_version_and_every_version_can_be_read(project):
    project.write({"a": "v0"})
    for version in ("v1", "v2", "v3"):
        project.agent(f"printf {version} > a", "work")

    project.undo()
    assert project.read("a") == "v0"
    project.redo()

    assert project.read("a") == "v3"
    assert [project.text("cat", digest(version)) for version in ("v1", "v2")] == ["v1", "v2"]
    assert [s["kind"] for s in project.json("sessions")["sessions"]] == ["redo", "undo", "agent"]
    history = project.json("log", "--path", "a")["changes"]
    assert [entry["attribution"] for entry in history] == [project.by_command] * 3 + ["gated"] * 2
    assert [entry["reversed"] for entry in history] == [False, False, False, True, False]


def test_an_edit_to_a_renamed_file_is_carried_back(project):
    project.write({"a": numbered()})
    project.agent("mv a b")
    project.sh("sed -i '25s/.*/person/' b")

    assert results(project.undo()) == {"a": "merged", "b": "removed"}
    assert project.snapshot() == {"a": ("file", 0o644, numbered(line25="person").encode())}
    project.redo()
    assert project.snapshot() == {"b": ("file", 0o644, numbered(line25="person").encode())}


def test_a_rename_with_an_edit_is_recognised_too(project):
    project.write({"src/a": numbered()})
    project.agent("mv src lib; sed -i '2s/.*/agent/' lib/a")
    project.sh("sed -i '25s/.*/person/' lib/a")

    project.undo()

    assert project.snapshot().keys() == {"src", "src/a"}
    assert project.read("src/a") == numbered(line25="person")


def test_so_is_that_of_a_large_folder_whose_files_all_look_alike(project):
    project.write({f"src/{n}/f": numbered(line9=str(n)) for n in range(600)})
    project.agent("mv src lib; sed -i '2s/.*/agent/' lib/*/f")
    project.sh("sed -i '25s/.*/person/' lib/*/f")

    assert project.undo()["status"] == "complete"
    assert project.read("src/7/f") == numbered(line9="7", line25="person")


def test_a_rename_over_another_file_brings_both_back(project):
    project.write({"a": numbered(), "b": "other\n"})
    project.agent("mv a b")
    project.sh("sed -i '25s/.*/person/' b")

    project.undo()

    assert (project.read("a"), project.read("b")) == (numbered(line25="person"), "other\n")


def test_a_rename_that_cannot_be_merged_is_one_conflict(project):
    project.write({"a": numbered()})
    project.agent("mv a b; sed -i '2s/.*/agent/' b")
    project.sh("sed -i '2s/.*/person/' b")
    before = project.snapshot()

    assert results(project.undo(status=3)) == {"a": "conflict", "b": "conflict"}
    assert project.snapshot() == before


def test_a_renamed_file_stays_when_its_old_name_is_taken(project):
    project.write({"a": numbered()})
    project.agent("mv a b")
    project.write({"a": "new"})

    assert results(project.undo(status=3)) == {"a": "conflict", "b": "conflict"}
    assert (project.read("a"), project.read("b")) == ("new", numbered())


def test_asking_for_one_end_of_a_rename_undoes_both(project):
    project.write({"a": numbered(), "c": "c0"})
    project.agent("mv a b; printf c1 > c")

    assert results(project.undo("--path", "b")) == {"a": "restored", "b": "removed"}


def _behind_a_remote(project, upstream):
    project.write({"a": numbered(), "pulled": "p0\n", "gone": "g\n"})
    project.commit_all()
    project.sh(
        f"git clone -q . ../remote; (cd ../remote; {upstream}; git add -A; git commit -qm up)"
    )
    return project.sh("git rev-parse HEAD")


def test_pulled_files_stay(project):
    old = _behind_a_remote(project, "echo p1 > pulled; mkdir d; echo n > d/new; rm gone")
    project.agent("git pull -q ../remote main; sed -i '2s/.*/agent/' a")

    report = project.undo(status=3)

    assert results(report) == {"a": "restored"} | dict.fromkeys(
        ["d", "d/new", "gone", "pulled"], "skipped"
    )
    assert project.sh("git status --porcelain") == ""
    assert report["git"][0]["command"] == f"git reset --keep {old}"
    project.sh(report["git"][0]["command"])
    assert project.read("pulled") == "p0\n"


def test_a_pulled_file_that_was_then_edited_goes_back_to_the_pulled_version(project):
    _behind_a_remote(project, "sed -i '3s/.*/upstream/' a")
    project.agent("git pull -q ../remote main; sed -i '2s/.*/agent/' a")

    report = project.undo(status=3)

    assert project.read("a") == numbered(line3="upstream")
    assert "git brought it" in reasons(report)["a"]


def test_a_folder_that_holds_someone_elses_file_stays(project):
    project.agent("mkdir -p new/deep; echo x > new/deep/x")
    project.write({"new/mine/notes": "mine"})

    report = project.undo(status=3)

    assert results(report) == {"new": "skipped", "new/deep": "removed", "new/deep/x": "removed"}
    assert project.read("new/mine/notes") == "mine"


def test_a_created_file_that_was_edited_since_stays(project):
    project.agent("seq 30 > new")
    project.sh("echo mine >> new")

    assert results(project.undo(status=3)) == {"new": "conflict"}
    assert project.read("new").endswith("30\nmine\n")


def test_overlapping_steps_of_two_sessions_are_ambiguous_without_the_gate(project):
    project.write({"a": "a0", "b": "b0"})
    end = project.hold("printf a1 > a", "one")
    project.agent("printf b1 > b", "two")
    end()

    assert project.undo(status=4)["error"] == "which_session"
    if project.gate:
        assert results(project.undo("two")) == {"b": "restored"}
        assert results(project.undo("one")) == {"a": "restored"}
        return
    assert results(project.undo("two", status=3)) == {"b": "skipped"}
    assert results(project.undo("one", status=3)) == {"a": "restored", "b": "skipped"}
    assert results(project.undo("two", "--include-ambiguous")) == {"b": "restored"}


def test_edits_between_steps_are_counted_and_left_unless_asked_for(project):
    project.write({"a": numbered()})
    project.agent("sed -i '2s/.*/one/' a", "work")
    project.sh("sed -i '15s/.*/person/' a; echo mine > b")
    project.agent("sed -i '28s/.*/two/' a", "work")

    report = project.undo()
    assert (report["ungated"], project.read("a")) == (2, numbered(line15="person"))
    project.undo("--include-ungated")
    assert project.snapshot() == {"a": ("file", 0o644, numbered().encode())}
