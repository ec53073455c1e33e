"""Policy: rules on paths and commands, each giving allow, ask or deny with its reason."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import field

from ambervault.core import git, paths
from ambervault.core.changes import Change
from ambervault.core.recovery import RecoveryPolicy
from ambervault.core.states import Absent, Directory, Record

Effect = Literal["allow", "ask", "deny"]
Profile = Literal["read-only", "default", "review-everything"]

_STRICTNESS: dict[Effect, int] = {"allow": 0, "ask": 1, "deny": 2}
_READING_COMMANDS = (
    *("cat", "cd", "diff", "echo", "grep", "head", "ls", "pwd", "stat", "tail", "true", "wc"),
    *("git blame", "git diff", "git log", "git show", "git status"),
)


class Rule(Record, frozen=True):
    effect: Effect
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    reason: str = ""


class Policy(Record, frozen=True, omit_defaults=False):
    """Of the rules that match, the strictest decides. If none does, the profile decides."""

    profile: Profile = "default"
    rules: tuple[Rule, ...] = ()
    writable: tuple[str, ...] = ()
    """Paths outside the workspace that a confined command may write."""
    recovery: RecoveryPolicy = field(default_factory=RecoveryPolicy)


class Verdict(NamedTuple):
    effect: Effect
    rule: str
    reason: str
    subject: str = ""


class Violation(Record, frozen=True):
    path: str
    rule: str
    reason: str


_PROFILES: dict[Profile, tuple[Effect, str]] = {
    "read-only": ("deny", "nothing may be changed"),
    "default": ("allow", "ordinary work within the workspace is allowed"),
    "review-everything": ("ask", "a person reviews everything first"),
}


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: _STRICTNESS[verdict.effect])


def outside_workspace(path: str) -> Verdict:
    """No rule can allow this: a write that cannot be recorded cannot be undone."""
    return Verdict("deny", "built-in", "it leads out of the workspace", path)


def judge_path(policy: Policy, path: str) -> Verdict:
    folder = git.git_folder(path.lower())
    if folder and (folder == path.lower() or git.is_internal(path.lower())):
        return Verdict("deny", "built-in", "git's own data is for git to write", path)
    verdict = _by_rule(policy, path, lambda rule: _matches_path(rule, path))
    if verdict is None:
        verdict = _by_profile(policy, path)
        if folder and verdict.effect == "allow":
            return Verdict("ask", verdict.rule, "git runs what its hooks and config name", path)
    return verdict


def denies_paths(policy: Policy) -> bool:
    return policy.profile == "read-only" or any(r.effect == "deny" for r in policy.rules if r.paths)


def judge_write(policy: Policy, path: str) -> Verdict:
    """Judge a write by a command's process. Rules do not reach git's data, or outside."""
    if paths.is_outside(path):
        return _by_profile(policy, path)
    if git.is_internal(path) or git.git_folder(path) == path:
        return Verdict("allow", "built-in", "git's own data is for git to write", path)
    return judge_path(policy, path)


def violations(policy: Policy, changes: Iterable[Change]) -> list[Violation]:
    """Return the changes that a command made and that a gated write would have been denied."""
    if not denies_paths(policy):
        return []
    ordinary = (
        change
        for change in changes
        if change.kind in ("work", "checkout")
        and not {type(change.before), type(change.after)} <= {Directory, Absent}
    )
    verdicts = (judge_write(policy, change.path) for change in ordinary)
    return [Violation(v.subject, v.rule, v.reason) for v in verdicts if v.effect == "deny"]


def judge_command(policy: Policy, line: str | Sequence[str]) -> Verdict:
    """Judge each simple command in a script or a list of words, and give the strictest verdict."""
    if policy.profile == "default" and not any(rule.commands for rule in policy.rules):
        return _by_profile(policy, "")
    from ambervault.core import shell

    verdicts = []
    for command in shell.commands_in(line):
        text = str(command)
        inner = [text, *map(str, shell.wrapped(command))]

        def matches(rule: Rule, inner: list[str] = inner) -> bool:
            # A guess at what a wrapper runs may tighten a verdict, but never loosen one.
            texts = inner[:1] if rule.effect == "allow" else inner
            return any(_matches_command(rule.commands, text) for text in texts)

        verdict = _by_rule(policy, text, matches) or _by_profile(policy, text)
        reads = not command.redirects and _matches_command(_READING_COMMANDS, text)
        if reads and verdict.rule == "profile read-only" and "--output" not in text:
            verdict = Verdict("allow", verdict.rule, "it only reads", text)
        verdicts.append(verdict)
    return strictest(verdicts or [_by_profile(policy, "")])


def _by_rule(policy: Policy, subject: str, matches: Callable[[Rule], bool]) -> Verdict | None:
    verdicts = [
        Verdict(rule.effect, f"rule {number}", rule.reason or _describe(rule), subject)
        for number, rule in enumerate(policy.rules, 1)
        if matches(rule)
    ]
    return strictest(verdicts) if verdicts else None


def _by_profile(policy: Policy, subject: str) -> Verdict:
    effect, reason = _PROFILES[policy.profile]
    return Verdict(effect, f"profile {policy.profile}", reason, subject)


def _describe(rule: Rule) -> str:
    return f"it matches {', '.join(rule.paths + rule.commands)}"[:500]


def _matches_path(rule: Rule, path: str) -> bool:
    """A rule that restricts ignores letter case and Unicode form, as some file systems do."""
    if not rule.paths:
        return False
    if rule.effect == "allow":
        return path_matcher(rule.paths)(path)
    return path_matcher(rule.paths)(path) or _folded_matcher(rule.paths)(_fold(path))


def _fold(text: str) -> str:
    import unicodedata

    return unicodedata.normalize("NFC", text).lower()


@lru_cache(maxsize=4096)
def _folded_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    return path_matcher(tuple(map(_fold, patterns)))


@lru_cache(maxsize=4096)
def path_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Compile patterns in the syntax of `.gitignore`."""
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(patterns, backend="simple")
    # The patterns are regular expressions in which a dot stops at a line feed.
    return lambda path: spec.match_file(path.replace("\n", "_"))


def _matches_command(patterns: Iterable[str], text: str) -> bool:
    from fnmatch import fnmatchcase

    return any(fnmatchcase(text, p) or fnmatchcase(text, f"{p} *") for p in patterns)
