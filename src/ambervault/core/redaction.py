"""Masking secrets: by their shape, by the name that they are given, and by known value."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

MASK = b"[masked]"

_MIN_KNOWN = 6
_NAME = (
    rb"(?i:pass(?:word|wd|phrase)|secret|token|credentials?"
    rb"|(?:api|access|private|secret|signing|encryption)[_-]?key)"
)
_NAME_END = rb"(?:_[A-Z0-9_]{0,40})?"
_QUOTE = rb"(?:\\{0,3}[\"'])"
_NOT_A_VALUE = rb"(?!" + _QUOTE + rb"?(?:\$[{(A-Z_]|%[(s]|[{<(\[])|-|(?i:true|false|none|null)\b)"
_WORD = (
    rb"(?P<secret>\\+\"(?:[^\"\\\n]|\\+[^\"\\\n])+\\+\"|\"(?:[^\"\\\n]|\\.)+\"|'[^'\n]+'"
    rb"|[^\s\"'`;&|\\][^\s\"'`;&|]*)"
)
_HAS_DIGIT = rb"(?=[^\s\"']{0,200}\d)"

# Each rule comes with words of which one must occur, since looking for those is far quicker.
_NAMES = (b"pass", b"secret", b"token", b"credential", b"key")
_RULES: tuple[tuple[tuple[bytes, ...], bytes], ...] = (
    ((b"akia", b"asia"), rb"\b(?P<secret>A[KS]IA[0-9A-Z]{16})\b"),
    (
        (b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_", b"glpat-", b"xox"),
        rb"\b(?P<secret>(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)[\w-]{10,})",
    ),
    (
        (b"sk-", b"k_live_", b"k_test_", b"aiza", b"npm_", b"pypi-", b"hf_"),
        rb"(?<![\w-])(?P<secret>(?:sk-|[sr]k_live_|[sr]k_test_|AIza|npm_|pypi-|hf_)"
        rb"(?=[\w-]{0,200}\d)[\w-]{16,})",
    ),
    ((b"eyj",), rb"(?<![\w-])(?P<secret>eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,})"),
    ((b"://",), rb"://[^\s:/@]{0,200}:" + _NOT_A_VALUE + rb"(?!\d+/)(?P<secret>[^\s\"']{1,200})@"),
    (
        (b"authorization",),
        rb"(?i:authorization[\"']?: *[\"']?(?:bearer|basic|token) +)(?P<secret>[\w.~+/=-]{6,})",
    ),
    ((b"bearer",), rb"\bBearer +" + _HAS_DIGIT + rb"(?P<secret>[\w.~+/=-]{12,})"),
    (
        (b"private key",),
        rb"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*+"
        rb"(?=[\w+/]{16}|Proc-Type)(?P<secret>.+?)(?=-----END|\Z)",
    ),
    # NAME=value, as in a shell or an environment file
    (
        (b"pass", b"secret", b"token", b"credential", b"key", b"_pwd"),
        rb"(?:PASS(?:WORD|WD|PHRASE)?|_PWD|SECRET|TOKEN|CREDENTIALS?|_KEY|APIKEY)"
        + _NAME_END + rb"=(?!=)" + _NOT_A_VALUE + _WORD,
    ),
    # --name=value, ?name=value
    (_NAMES, rb"(?:--|[?&])[\w-]{0,40}?" + _NAME + rb"=" + _NOT_A_VALUE + _WORD),
    # In code a name proves little, so the value must look like a secret too.
    (
        _NAMES,
        _NAME + _NAME_END + _QUOTE + rb"? *(?:=|:|:=|=>) *" + _QUOTE + _NOT_A_VALUE + _HAS_DIGIT
        + rb"(?P<secret>[^\s\"']{8,})[\"']",
    ),
    (
        _NAMES,
        _NAME + _NAME_END + rb" *[=:] *" + _HAS_DIGIT
        + rb"(?P<secret>[\w+/=!@#$%^*~-]{8,}+)(?=[ \t]*(?:[\r\n\"';&#]|\Z))",
    ),
)  # fmt: skip

# On a command line a name is proof enough.
_COMMAND_RULES = (
    rb"--[\w-]{0,40}?" + _NAME + rb" +" + _NOT_A_VALUE + _WORD,
    _NAME + _NAME_END + _QUOTE + rb"?(?:=|: *| is )" + _NOT_A_VALUE + _WORD,
    rb"\bcurl\b[^\n]{0,500}? (?:-u|--user) *[\"']?[^\s:]{1,100}:" + _NOT_A_VALUE + _WORD,
    rb"\b(?:mysql\w{0,10}|mariadb|sshpass)\b[^\n]{0,500}? -p ?" + _NOT_A_VALUE + _WORD,
)

_ASSIGNMENT = (
    rb"(?m)^(?:\xef\xbb\xbf)?[ \t#]*+(?:export +)?(?P<name>[\w.-]++)[ \t]*+=[ \t]*+"
    rb"(?P<secret>\"(?:[^\"\\]|\\.)*+\"|'[^']*'|[^\r\n]+)"
)

# In a configuration file a name is proof enough, too.
_CONFIGURATION = (
    ".yml",
    ".yaml",
    ".json",
    ".toml",
    ".ini",
    ".cfg",
    ".conf",
    ".cnf",
    ".properties",
    ".tfvars",
)
_SETTING = (
    _NAME + _NAME_END + rb"[\"']?[ \t]*[=:][ \t]*+" + _NOT_A_VALUE + rb"(?![|>#]|[\"'][\^~\"'])"
    rb"(?P<secret>\"(?:[^\"\\\n]|\\.)+\"|[^\r\n]+)"
)
_CREDENTIAL_FILES = (
    ".netrc",
    ".pgpass",
    ".npmrc",
    ".pypirc",
    ".htpasswd",
    ".git-credentials",
    "credentials",
)
_ARGUMENT = rb"(?s)\A[\w.-]{0,60}?" + _NAME + _NAME_END + rb"=(?P<secret>.+)"


@cache
def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern)


def is_env_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    if name.endswith((".example", ".sample", ".template", ".dist")):
        return False
    return name.startswith((".env.", ".env-", ".envrc")) or name.endswith(".env")


def is_secret_file(path: str) -> bool:
    return is_env_file(path) or path.rpartition("/")[2].lower() in _CREDENTIAL_FILES


def secrets_in_environment(variables: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
    for name, value in variables:
        words = name.upper().replace(b"-", b"_").split(b"_")
        named = any(
            word.endswith((b"PASSWORD", b"PASSWD", b"SECRET", b"TOKEN", b"APIKEY"))
            or word in (b"KEY", b"PASS", b"PASSPHRASE", b"CREDENTIALS", b"AUTH")
            for word in words
        )
        is_location = value.startswith((b"/", b"~/", b"./")) and b"/" in value[2:]
        if named and not is_location and words[-1] not in (b"FILE", b"PATH", b"DIR", b"URL"):
            yield value


def is_secret_column(name: str) -> bool:
    return name.lower() != "key" and any(secrets_in_environment([(name.encode(), b"x")]))


def secrets_in_env_file(content: bytes) -> Iterator[bytes]:
    """Yield the values that have a secret's name, or that look random."""
    for match in _compiled(_ASSIGNMENT).finditer(content):
        raw = match["secret"]
        value = raw[1:-1] if raw[:1] in b"\"'" else raw.partition(b" #")[0].strip()
        yield from secrets_in_environment([(match["name"], value)])
        if _compiled(rb"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}").fullmatch(value):
            yield value


class Redactor:
    """Masks secrets, and keeps every line break so that line numbers still hold."""

    def __init__(self, known: Iterable[bytes] = (), files: Mapping[str, str] | None = None) -> None:
        self.files = files or {}
        """By digest, the secret files' paths. A copy under another name is as secret."""
        values = {value for value in known if len(value) >= _MIN_KNOWN}
        self._known = sorted(values, key=len, reverse=True)

    def mask_known(self, content: bytes) -> bytes:
        for value in self._known:
            content = content.replace(value, _mask_lines(value))
        return content

    def mask(self, content: bytes, path: str = "") -> bytes:
        """Mask a file's content. In an environment file, every value counts as a secret."""
        content = self.mask_known(content)
        name = path.rpartition("/")[2].lower()
        if is_env_file(name):
            content = _compiled(_ASSIGNMENT).sub(_mask_match, content)
        elif name in _CREDENTIAL_FILES:
            return _mask_lines(content)
        elif name.endswith(_CONFIGURATION) and "lock" not in name:
            content = _compiled(_SETTING).sub(_mask_match, content)
        lower = content.lower()
        for words, pattern in _RULES:
            if any(word in lower for word in words):
                content = _compiled(pattern).sub(_mask_match, content)
        return content

    def mask_text(self, text: str) -> str:
        """Mask a command line, a prompt or a label, and make it valid Unicode."""
        content = self.mask(text.encode("utf-8", "surrogateescape"))
        lower = content.lower()
        if any(word in lower for word in (*_NAMES, b"curl", b"mysql", b"mariadb")):
            for pattern in _COMMAND_RULES:
                content = _compiled(pattern).sub(_mask_match, content)
        return content.decode("utf-8", "backslashreplace")

    def mask_arguments(self, words: Iterable[str]) -> Iterator[str]:
        """Mask a command's words. There is no quoting to read: a value runs to the word's end."""
        is_value = False
        for word in words:
            raw = word.encode("utf-8", "surrogateescape")
            named = any(name in raw.lower() for name in _NAMES)
            if is_value and not word.startswith("-"):
                raw = MASK
            elif named:
                raw = _compiled(_ARGUMENT).sub(_mask_match, raw)
            is_value = named and bool(_compiled(rb"--?[\w-]{0,40}?" + _NAME).fullmatch(raw))
            yield raw.decode("utf-8", "surrogateescape")


def _mask_lines(secret: bytes) -> bytes:
    return b"\n".join(MASK if line.strip() else line for line in secret.split(b"\n"))


def _mask_match(match: re.Match[bytes]) -> bytes:
    start, end = match.span("secret")
    text = match.string
    return text[match.start() : start] + _mask_lines(match["secret"]) + text[end : match.end()]
