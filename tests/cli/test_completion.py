import os
import shutil
import subprocess
import sys

import pytest

from tests.servers import need

ASK = {
    "bash": """source <(amber completion bash); read -ra COMP_WORDS <<< "$1"
        [[ $1 == *' ' ]] && COMP_WORDS+=(''); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _amber; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; compadd() { print -- ${(P)2}; }; _files() { :; }
        eval "$(amber completion zsh)"; words=("${(@s: :)1}"); CURRENT=$#words; _amber""",
    "fish": "amber completion fish | source; complete -C $argv[-1]",
}


@pytest.mark.parametrize("shell", ASK)
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("amber und", ["undo"]),
        ("amber vault pu", ["purge"]),
        ("amber undo --inc", ["--include-ambiguous", "--include-ungated"]),
        ("amber session freeze ti", ["tidy"]),
        ("amber recovery reconcile g1 --outcome n", ["not_applied"]),
    ],
)
def test_commands_flags_and_sessions_are_completed(project, shell, typed, expected):
    for name in ("tidy", "ti; touch planted"):
        project.amber("session", "start", name)
    env = project.env | {"PATH": f"{os.path.dirname(sys.executable)}:{project.env['PATH']}"}
    command = [need(shutil.which(shell), shell), "-c", ASK[shell], shell, typed]

    assert (
        subprocess.check_output(command, cwd=project.root, env=env, text=True).split() == expected
    )
