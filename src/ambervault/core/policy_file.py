"""Reading and writing a policy as TOML."""

import re
import tomllib
from typing import Any

import msgspec

from ambervault.core.errors import UsageError
from ambervault.core.policy import Policy, Profile, Rule, path_matcher
from ambervault.core.recovery import RecoveryPolicy
from ambervault.core.states import Record

MAX_BYTES = 256 << 10
MAX_RULES = 1000
MAX_PATTERN = 500
MAX_WILDCARDS = 8


class _File(Record, frozen=True):
    profile: Profile = "default"
    writable: tuple[str, ...] = ()
    rule: tuple[Rule, ...] = ()
    recovery: RecoveryPolicy = msgspec.field(default_factory=RecoveryPolicy)


def parse_policy(content: bytes) -> Policy:
    if len(content) > MAX_BYTES:
        raise _bad(f"It is over {MAX_BYTES >> 10} KiB")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        file = msgspec.convert(document, _File)
    except UnicodeError:
        raise _bad("It is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _bad(f"It is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise _bad(str(error)) from None
    if not document:
        raise _bad("It is empty, and would lift every restriction")
    if len(file.rule) > MAX_RULES:
        raise _bad(f"It has over {MAX_RULES} rules")
    for path in file.writable:
        if not path.startswith(("/", "~/")) or "*" in path or not path.isprintable():
            raise _bad(f"The writable path {path[:80]!r} must start with / or ~/, and have no *")
    rules = tuple(_checked(number, rule) for number, rule in enumerate(file.rule, 1))
    return Policy(file.profile, rules, file.writable, file.recovery)


def _checked(number: int, rule: Rule) -> Rule:
    """Refuse a rule that would match nothing, since its author is relying on it."""
    if not rule.paths and not rule.commands:
        raise _bad(f"Rule {number} has neither paths nor commands")
    paths = tuple(re.sub(r"^(!?)\./", r"\1/", pattern.strip()) for pattern in rule.paths)
    commands = tuple(" ".join(pattern.split()) for pattern in rule.commands)
    for pattern in paths + commands:
        if not pattern or len(pattern) > MAX_PATTERN or not pattern.isprintable():
            raise _bad(f"Rule {number} has a pattern that is empty, too long or not printable")
    for pattern in paths:
        if problem := _path_problem(pattern):
            raise _bad(f"Rule {number}: the path pattern {pattern!r} {problem}")
    for pattern in commands:
        if "/" in pattern.split()[0] or {"|", ";", "&&", "||"} & set(pattern.split()):
            raise _bad(f"Rule {number}: {pattern!r} must be one command, with a bare program name")
    return Rule(rule.effect, paths, commands, rule.reason[:MAX_PATTERN])


def _path_problem(pattern: str) -> str | None:
    if (
        ".." in pattern.split("/")
        or pattern.startswith("~/")
        or re.match(r"[A-Za-z]:[/\\]", pattern)
    ):
        return "must be relative to the workspace"
    if re.search(r"\\[\w*]", pattern):
        return "must separate folders with /"
    if pattern[0] == "#" or re.search(r"\{.*,.*\}", pattern):
        return "is not in the syntax of .gitignore"
    if len(re.findall(r"\*+", pattern)) > MAX_WILDCARDS:
        return f"has over {MAX_WILDCARDS} wildcards"
    try:
        path_matcher((pattern,))
    except (ValueError, re.error):
        return "is not in the syntax of .gitignore"
    return None


def _bad(problem: str) -> UsageError:
    return UsageError(
        "bad_policy",
        f"The policy cannot be used. {problem}.",
        "The profiles are read-only, default and review-everything. Each [[rule]] has an effect"
        " (allow, ask or deny), paths or commands, and may have a reason.",
    )


def format_policy(policy: Policy) -> str:
    lines = [f'profile = "{policy.profile}"']
    if policy.writable:
        lines.append(f"writable = {_toml(policy.writable)}")
    tables = [("[[rule]]", msgspec.to_builtins(rule)) for rule in policy.rules]
    recovery = _changed(policy.recovery)
    tables += [
        ("[recovery]", {name: value for name, value in recovery.items() if isinstance(value, int)}),
        ("[recovery.points]", _changed(policy.recovery.points)),
        ("[recovery.version_columns]", policy.recovery.version_columns),
    ]
    for heading, fields in tables:
        if fields:
            lines += ["", heading]
            lines += (f"{_key(key)} = {_toml(value)}" for key, value in fields.items())
    return "\n".join(lines)


def _changed(record: msgspec.Struct) -> dict[str, Any]:
    defaults = msgspec.structs.asdict(type(record)())
    return {k: v for k, v in msgspec.structs.asdict(record).items() if v != defaults[k]}


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _toml(name)


def _toml(value: object) -> str:
    """JSON's numbers, strings and lists of strings are TOML's too."""
    return msgspec.json.encode(value).decode()
