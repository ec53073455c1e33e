"""The examples in the manual run as they are written."""

import os
import re
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import pytest

import ambervault
from ambervault.core.events import AnyEvent

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


EXAMPLES = [
    pytest.param(command, code, id=f"{page.stem}-{language}-{number}")
    for page in sorted(DOCS.glob("*.md"))
    for language, command in (("sh", ["sh", "-ec"]), ("python", [sys.executable, "-c"]))
    for number, code in enumerate(blocks(page, language))
]


@pytest.mark.parametrize(("command", "code"), EXAMPLES)
def test_an_example_runs(project, command, code):
    project.write({"app.py": "print('hello')\n", "docs/guide.md": "# Guide\n"})
    env = project.env | {"PATH": f"{os.path.dirname(sys.executable)}:{project.env['PATH']}"}

    done = subprocess.run(
        [*command, code], cwd=project.root, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )

    assert done.returncode == 0, done.stderr.decode()
    project.amber("audit", "verify")


def test_the_limits_shown_are_the_defaults():
    (example,) = blocks(DOCS / "recording.md", "toml")

    assert ambervault.Limits(**tomllib.loads(example)["limits"]) == ambervault.Limits()


@pytest.mark.parametrize("event", typing.get_args(AnyEvent))
def test_the_format_lists_each_event_with_its_fields(event):
    page = (DOCS / "format.md").read_text()
    (row,) = re.findall(rf"^\| `{event.__struct_config__.tag}` \|([^|]*)\|", page, re.MULTILINE)

    assert {*re.findall(r"`(\w+)`", row), "seq", "prev", "at", "session"} == {
        *event.__struct_fields__
    }


def test_the_command_reference_is_current():
    script = DOCS.parent / "scripts/write_reference.py"

    assert (
        subprocess.check_output([sys.executable, script], text=True)
        == (DOCS / "reference.md").read_text()
    )


def test_the_defaults_of_recovery_are_as_shown(project):
    project.policy(blocks(DOCS / "recovery.md", "toml")[0])

    assert project.text("policy", "show") == 'profile = "default"\n'


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []

        assert target.exists() and anchor in (
            "",
            *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
        )
