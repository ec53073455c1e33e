import os
import subprocess

import pytest

from tests.harness import AMBER, numbered
from tests.terminal import Terminal

FILES = {
    "edited": numbered(),
    "deleted": "d\n",
    "renamed": numbered(40).upper(),
    "crlf": "a\r\nb\r\n",
    "unended": "a\nb",
    "empty": "",
    "mode": "m\n",
    "with space": "s\n",
    "new\nline": "n\n",
    os.fsdecode(b"\xff"): b"\xe9\n",
    "folder/x": "x\n",
    "to_link": "t\n",
}
CHANGES = r"""
    sed -i '2d; 15s/.*/x/; 18s/.*/y/; $a\end' edited; sed -i s/b/c/ crlf unended; chmod +x mode
    mv renamed moved; echo more >> moved; rm -r deleted empty folder to_link; ln -s mode to_link
    for name in with* new* "$(printf '\377')"; do echo more >> "$name"; done
    ln -sfn y link; chmod +x 'spaced mode'; mv 'spaced name' 'spaced new name'; touch 'spaced blank'
    touch blank; mkdir made; echo 日本 > made/日本
"""


def apply(project, patch, *command):
    subprocess.run(command, input=patch, cwd=project.root, env=project.env, check=True)


@pytest.mark.parametrize(
    "tool", [("git", "apply", "--whitespace=nowarn"), ("patch", "-sp1", "--binary")]
)
def test_in_a_pipe_it_is_a_patch(project, tool):
    project.write(FILES)
    project.sh("ln -s x link; echo m > 'spaced mode'; seq 99 > 'spaced name'")
    project.agent(CHANGES)
    after = project.snapshot()
    patch = project.amber("diff").stdout
    project.undo()

    apply(project, patch, *tool)

    assert project.snapshot() == after


def test_binary_content_is_named_by_digest_unless_revealed(project):
    project.write({"image": b"\0" + os.urandom(300), "old": b"\0old"})
    before = project.snapshot()
    project.agent("echo more >> image; rm old; printf '\\0' > new")

    assert all(line.startswith("# ") for line in project.text("diff").splitlines())
    apply(project, project.amber("diff", "--reveal").stdout, "git", "apply", "-R")
    assert project.snapshot() == before


def test_it_shows_the_sessions_work_and_not_the_persons(project):
    project.write({"a": numbered()})
    project.agent("sed -i '2s/.*/one/' a", "work")
    project.sh("sed -i '5s/.*/person/' a")
    project.agent("sed -i '28s/.*/two/' a", "work")

    assert project.text("diff", "--stat") == "M  a  +2 -2\n1 path changed, +2 -2\n"
    assert "+one" not in project.text("diff", "--step", "last")
    apply(project, project.amber("diff").stdout, "git", "apply", "-R")
    assert project.read("a") == numbered(line5="person")


def test_no_patch_ever_writes_a_mask(project):
    secret = "ghp_" + "a1" * 18
    project.write({"near": f"{secret}\nx\n", "far": f"{secret}\n{numbered()}", ".env": "A=1\n"})
    project.agent("echo y | tee -a near >> far; echo A=2 > .env")

    patch = project.text("diff")

    assert "[masked]" not in patch and secret not in patch
    assert "+++ b/far" in patch and "# near: " in patch and "# .env: " in patch
    files = {file["path"]: file for file in project.json("diff")["files"]}
    assert files[".env"]["masked"] and files[".env"]["hunks"][0]["lines"][1] == "+A=[masked]\n"


def test_path_narrows_it(project):
    project.agent("mkdir d; echo 1 > d/a; echo 2 > dd")

    assert [file["path"] for file in project.json("diff", "--path", "d/")["files"]] == ["d", "d/a"]
    assert project.json("diff", "--path", "../x", status=2)["error"] == "outside_workspace"


def test_on_a_terminal_it_is_coloured_and_paged_and_obeys_no_file(project):
    project.agent(r"printf '\033]0;owned\007\r\n' > $(printf 'a\033[2J')")

    paged = Terminal(project, [*AMBER, "diff"], PAGER="sed s/^/paged:/")
    plain = Terminal(project, [*AMBER, "diff"], NO_COLOR="1")

    assert paged.finish() == plain.finish() == 0
    assert "paged:\x1b[32m+\\x1b]0;owned\\x07\\r\x1b[0m" in paged.screen
    assert "\x1b" not in plain.screen


def test_a_reader_that_leaves_early_is_no_error(project):
    project.agent("seq 200000 > a")

    assert project.sh(f"{' '.join(AMBER)} diff 2>../errors | head -1; cat ../errors") == (
        "diff --git a/a b/a"
    )
