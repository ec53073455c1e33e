"""Each shell's script asks this command for the candidates, so they come from the real parsers."""

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from shlex import quote

from ambervault.cli.context import Context
from ambervault.cli.grammar import SUMMARIES, actions_of, parser_for
from ambervault.core.errors import AmberError

_SCRIPTS = {
    "bash": """\
_amber() {
    mapfile -t COMPREPLY < <(amber completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _amber amber""",
    "zsh": """\
_amber() {
    local -a found=(${(f)"$(amber completion zsh -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
compdef _amber amber""",
    "fish": """\
function __amber
    set -l word (commandline -ct)
    amber completion fish -- (commandline -opc)[2..] "$word" 2>/dev/null
end
complete -c amber -a '(__amber)'""",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=_SCRIPTS, help="load what this prints in its start-up file"
    )
    parser.add_argument("typed", nargs=REMAINDER, help=SUPPRESS)


def run(context: Context, arguments: Namespace) -> int:
    typed = arguments.typed[1:] if arguments.typed[:1] == ["--"] else arguments.typed
    if not typed:
        context.output.write(f"{_SCRIPTS[arguments.shell]}\n".encode())
    for candidate in _candidates(context, typed[:-1], typed[-1]) if typed else ():
        if candidate.startswith(typed[-1]):
            context.output.line(candidate)
    return 0


def _candidates(context: Context, before: list[str], word: str) -> Iterable[str]:
    name = next((given for given in before if given in SUMMARIES), None)
    if name is None or "--" in before:
        return () if name or before[-1:] == ["-C"] else SUMMARIES
    parser = parser_for(name)
    actions = actions_of(parser)
    parser = next((actions[given] for given in before if given in actions), parser)
    flags = {flag: action for action in parser._actions for flag in action.option_strings}
    if before[-1] in flags and flags[before[-1]].nargs != 0:
        return map(str, flags[before[-1]].choices or ())
    if word.startswith("-"):
        return (flag for flag in flags if flag.startswith("--"))
    positional = [action for action in parser._actions if not action.option_strings]
    found = [str(choice) for action in positional for choice in action.choices or ()]
    if any(action.metavar == "SESSION" for action in positional):
        with suppress(AmberError):
            titles = (session.title for session in context.workspace().sessions(50))
            found += (
                title for title in titles if quote(title) == title
            )  # an agent may have named it
    return found
