"""Finding the simple commands in a command line, so that a rule can be matched against each.

This reads shell syntax well enough to catch accidents. It does not expand anything.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_KEYWORDS = frozenset(
    {"!", "{", "}", "if", "then", "elif", "else", "fi", "do", "done", "while", "until"}
)
_WRAPPERS = frozenset(
    {"sudo", "doas", "env", "nohup", "time", "nice", "timeout", "exec", "command", "xargs", "eval"}
)
_MAX_NESTING = 8
_MAX_HEREDOCS = 1000
_MAX_WRAPPER_WORDS = 16
_TOKEN = (
    r"""(?s)(?P<write>\d?>[>|]?(?![ \t]*(?:&[\d-]|/dev/null\b))&?)|\d?[<>]+&?[ \t]*[\w/.-]*"""
    r"""|(?P<end>[;&|()\n`]|\$\()|\#[^\n]*"""
    r"""|(?P<word>(?:'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\.|\$(?!\()|[^\s;&|()`<>'"\\$])++)"""
)
_HEREDOC = r"""(?ms)(?<!<)<<-?[ \t]*\\?(['"]?)(\w+)\1([^\n]*\n)(.*?)^\t*\2$"""
_QUOTED = r"""(?s)'([^']*+)'?|"((?:[^"\\]|\\.)*+)"?|\\(.)"""


class Command(NamedTuple):
    """A program's bare name, and its arguments."""

    words: tuple[str, ...]
    redirects: bool = False
    """Its output is sent to a file."""

    def __str__(self) -> str:
        return " ".join(self.words)


def commands_in(line: str | Sequence[str]) -> list[Command]:
    """Take a script, or the words of one command."""
    found = _script(line, 0) if isinstance(line, str) else _unwrap(list(line), False, 0)
    return list(found)


def wrapped(command: Command) -> Iterator[Command]:
    """Yield what a command such as `sudo` or `timeout` may be running.

    Their options differ, so each of the next few words is taken as a possible start.
    """
    if command.words[0] in _WRAPPERS:
        for start in range(1, min(len(command.words), _MAX_WRAPPER_WORDS)):
            yield from _unwrap(list(command.words[start:]), command.redirects, 1)
            if command.words[0] == "eval":
                yield from _script(command.words[start], 1)


def _script(script: str, nesting: int) -> Iterator[Command]:
    words: list[str] = []
    redirects = False
    script = script.replace("\\\n", "")
    for token in re.finditer(
        _TOKEN, re.sub(_HEREDOC, _without_body, script, count=_MAX_HEREDOCS) + "\n"
    ):
        if word := token["word"]:
            words.append(re.sub(_QUOTED, _unquote, word))
            if '"' in word and nesting < _MAX_NESTING:
                for inner in re.finditer(r"\$\(([^()]*+)|`([^`]*+)`", word):
                    yield from _script(inner[1] or inner[2] or "", nesting + 1)
        elif token["write"]:
            redirects = True
        elif token["end"]:
            yield from _unwrap(words, redirects, nesting)
            words, redirects = [], False
    yield from _unwrap(words, redirects, nesting)  # an unclosed quote took the last line feed


def _without_body(heredoc: re.Match[str]) -> str:
    """A here-document is data, unless a shell on its line is to run it."""
    line = heredoc.string[: heredoc.start()].rpartition("\n")[2] + heredoc[3]
    return heredoc[3] + (heredoc[4] if _SHELLS.intersection(re.split(r"[\s/|;&]", line)) else "")


def _unquote(match: re.Match[str]) -> str:
    if match[2] is not None:
        return re.sub(r'\\(["\\$`])', r"\1", match[2])
    return match[1] or (match[3] or "").strip("\n")


def _unwrap(words: list[str], redirects: bool, nesting: int) -> Iterator[Command]:
    first = next((n for n, word in enumerate(words) if not _is_prefix(word)), None)
    if first is None:
        if redirects:
            yield Command((":",), True)
        return
    program, *arguments = words[first:]
    program = program.rpartition("/")[2]
    if program in _SHELLS and nesting < _MAX_NESTING:
        flag = next(
            (
                n
                for n, word in enumerate(arguments)
                if re.fullmatch(r"-[a-z]+", word) and "c" in word
            ),
            None,
        )
        if flag is not None and (scripts := [w for w in arguments[flag + 1 :] if w[:1] != "-"]):
            for command in _script(scripts[0], nesting + 1):
                yield command._replace(redirects=command.redirects or redirects)
            return
    yield Command((program, *arguments), redirects)


def _is_prefix(word: str) -> bool:
    return not word or word in _KEYWORDS or bool(re.match(r"\w+=", word))
