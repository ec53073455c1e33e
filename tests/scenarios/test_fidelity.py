import os

import pytest

from tests.harness import reasons, results, snapshot

NAMES = [
    *["é", "e\u0301", "日本", " leading", "-x", "[id].tsx", "new\nline", "back\\xff", '"q"', "a b"],
    os.fsdecode(b"\xff\xfe"),
    "n" * 255,
]
CONTENTS = {
    "gb18030": "你好，世界\n".encode("gb18030"),  # noqa: RUF001
    "utf16": "héllo\r\n".encode("utf-16"),
    "bom": b"\xef\xbb\xbfa\n",
    "mixed": b"a\r\nb\nc\rd\r\n",
    "unended": b"a\nb",
    "empty": b"",
    "binary": bytes(range(256)) * 4,
    "large": bytes(range(251)) * 10_000,
}
DAMAGE = {
    "deleted": "find . -mindepth 1 -delete",
    "edited": "find . -type f -exec sh -c 'echo more >> \"$1\"' _ {} ';'",
}


def round_trip(project, script):
    before = project.snapshot()
    project.agent(script)
    after = project.snapshot()
    assert after != before
    report = project.undo()
    assert project.snapshot() == before
    project.redo()
    assert project.snapshot() == after
    return report


@pytest.mark.parametrize("damage", DAMAGE)
def test_names(project, damage):
    project.write({f"{name}/{name}": "x" for name in NAMES})
    round_trip(project, DAMAGE[damage])


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_picked_by_path(project, name):
    project.write({name: "x", "other": "y"})
    project.agent(DAMAGE["deleted"])

    project.undo(f"--path={name}")

    assert project.snapshot().keys() == {name}


@pytest.mark.parametrize("damage", DAMAGE)
def test_contents(project, damage):
    project.write(CONTENTS)
    round_trip(project, DAMAGE[damage])


def test_a_merge_keeps_every_byte(project):
    def text(first, last):
        return b"\xef\xbb\xbf" + first + b"\r\n\xc4\xe3\r\nb\rc\n\nd\n" + last

    project.write({"a": text(b"one", b"end"), "../agents": text(b"agent", b"end")})
    project.agent("cp ../agents a")
    project.write({"a": text(b"agent", b"person")})

    project.undo()

    assert (project / "a").read_bytes() == text(b"one", b"person")


def test_modes(project):
    project.sh("echo a > a; echo b > b; echo c > c; mkdir -m 700 d; chmod 755 a c; chmod 600 b")
    round_trip(project, "rm a b; chmod 644 c; chmod 2775 d")


def test_mode_and_content_are_separate_fields(project):
    project.write({"a": b"\0binary"})
    project.agent("chmod 755 a")
    project.write({"a": b"\0edited"})

    project.undo()

    assert project.snapshot() == {"a": ("file", 0o644, b"\0edited")}


def test_read_only_folders(project):
    project.write({"ro/deep/a": "a", "kept/b": "b"})
    project.sh("chmod 555 ro/deep ro")
    round_trip(project, "chmod -R u+w ro; rm -r ro; echo x > kept/c; chmod 555 kept")


def test_empty_folders(project):
    project.sh("mkdir -p empty/deeper")
    round_trip(project, "rm -r empty; mkdir -p new/deeper")


def test_a_file_turned_into_a_folder_and_the_reverse(project):
    project.write({"f": "file", "d/inner/x": "x"})
    round_trip(project, "rm -r f d; mkdir -p f/deep; echo y > f/deep/y; echo z > d")


def test_links(project):
    project.sh("echo a > a; ln -s a good; ln -s /nowhere dangling; ln -s . loop")
    round_trip(project, "rm a good loop; ln -s dangling a; echo g > good; ln -sfn x dangling")


def test_nothing_is_written_or_removed_through_a_link_that_the_agent_made(project):
    project.write({"d/x": "inside", "../elsewhere/x": "outside", "../elsewhere/y": "y"})
    outside = snapshot(project.base / "elsewhere")

    round_trip(project, "rm -r d; ln -s ../elsewhere d")

    assert snapshot(project.base / "elsewhere") == outside


def test_nothing_is_written_or_removed_through_a_link_made_since(project):
    project.write({"d/edited": "v0", "d/deleted": "v0"})
    project.agent("printf v1 > d/edited; rm d/deleted; printf v1 > d/added")
    project.sh("mv d ../elsewhere; ln -s ../elsewhere d")
    outside = snapshot(project.base / "elsewhere")

    report = project.undo("--overwrite", ".", status=3)

    assert results(report) == {"d/deleted": "conflict", "d/edited": "conflict"}
    assert snapshot(project.base / "elsewhere") == outside


@pytest.mark.parametrize("script", ["echo more >> a", "rm a", "sed -i s/x/y/ a"])
def test_the_split_of_a_hard_link_is_reported(project, script):
    project.write({"a": "x\n"})
    os.link(project / "a", project / "b")

    report = round_trip(project, script)

    assert "hard link" in reasons(report)["a"]


def test_extended_attributes_stay_on_a_restored_file(project):
    project.write({"a": "v0"})
    try:
        os.setxattr(project / "a", "user.note", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    project.agent("printf v1 > a")

    project.undo()

    assert os.getxattr(project / "a", "user.note") == b"kept"


def test_recording_writes_nothing_in_the_workspace(project):
    project.write({"a": "a", "d/b": "b"})
    project.commit_all()

    def times():
        return {path: path.lstat().st_ctime_ns for path in [project.root, *project.root.rglob("*")]}

    before = times()
    project.agent("true")
    project.amber("diff")
    project.amber("undo", "--dry-run")

    assert times() == before
