import pytest

from ambervault import UsageError
from ambervault.core.policy import Policy, judge_command, judge_path
from ambervault.core.policy_file import format_policy, parse_policy

TEXT = b"""
profile = "default"

[[rule]]
effect = "allow"
paths = ["**"]
commands = ["git"]

[[rule]]
effect = "deny"
paths = [".env*", "!.env.example", "./secrets/", "caf\xc3\xa9"]
commands = ["rm -rf", "git push*--force"]
reason = "too dangerous"

[[rule]]
effect = "ask"
paths = ["*.sql"]
commands = ["git  push"]
"""
POLICY = parse_policy(TEXT)


@pytest.mark.parametrize(
    ("path", "effect"),
    [
        ("src/a.py", "allow"),
        (".env", "deny"),
        ("deep/.ENV.local", "deny"),
        ("new\nline/.env", "deny"),
        (".env.example", "allow"),
        ("secrets/deep/x.sql", "deny"),
        ("other/secrets/x", "allow"),
        ("cafe\u0301", "deny"),
        ("db/1.sql", "ask"),
        (".git/HEAD", "deny"),
        ("sub/.GIT/objects/x", "deny"),
        ("sub/.git", "deny"),
    ],
)
def test_the_strictest_matching_rule_decides_a_path(path, effect):
    assert judge_path(POLICY, path).effect == effect


def test_by_default_gits_hooks_need_approval():
    assert judge_path(Policy(), ".git/hooks/pre-commit").effect == "ask"


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        (["git", "status"], "allow"),
        (["git", "push", "origin"], "ask"),
        (["git", "pushy"], "allow"),
        (["git", "push", "origin", "--force"], "deny"),
        (["/bin/rm", "-rf", "x"], "deny"),
        (["bash", "-lc", "make && X=1 'r'm -rf x"], "deny"),
        (["sudo", "-u", "me", "timeout", "5", "sh", "-c", "rm -rf x"], "deny"),
        ('echo "$(rm -rf x)"', "deny"),
        ("if true; then rm -rf x; fi", "deny"),
        ("ls | xargs rm -rf", "deny"),
        ("eval 'git push'", "ask"),
        ("echo 'rm -rf x; git push' # rm -rf", "allow"),
        ("git commit -m 'it'\\''s; git push'", "allow"),
        ("don't stop", "allow"),
        ("rm \\\n  -rf x", "deny"),
        ("cat <<E > f\ndon't\nE\nrm -rf x", "deny"),
        ("cat <<'E' > f\nrm -rf is dangerous\nE\n", "allow"),
        ("bash <<E\nrm -rf x\nE\n", "deny"),
    ],
)
def test_each_command_in_a_line_is_judged(line, effect):
    assert judge_command(POLICY, line).effect == effect


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("ls -l | grep x 2>/dev/null; git diff 2>&1", "allow"),
        ("cat a > b", "deny"),
        ("cat a >> b", "deny"),
        ("cat a &> b", "deny"),
        ("> b", "deny"),
        ("echo x >& b", "deny"),
        ("ls; touch x", "deny"),
        ("git diff --output=x", "deny"),
        ("cat $(touch x)", "deny"),
        ("", "deny"),
    ],
)
def test_read_only_allows_only_reading(line, effect):
    assert judge_command(Policy("read-only"), line).effect == effect


def test_a_policy_reads_the_same_however_it_was_saved_or_shown():
    assert parse_policy(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")) == POLICY
    assert parse_policy(format_policy(POLICY).encode()) == POLICY


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"", "empty"),
        (b"profile = default", "not valid TOML"),
        (b'profile = "Strict"', "Strict"),
        ('profile = "default"'.encode("utf-16"), "UTF-8"),
        (b'[[rules]]\neffect = "deny"', "rules"),
        (b'[[rule]]\neffect = "deny"', "neither"),
        (b'[[rule]]\neffect = "deny"\npath = ["x"]', "`path`"),
        (b'[[rule]]\neffect = "deny"\npaths = "x"', "array"),
        (b'[[rule]]\neffect = "deny"\npaths = ["~/.ssh"]', "relative"),
        (b"[[rule]]\neffect = 'deny'\npaths = ['a\\b']", "separate"),
        (b'[[rule]]\neffect = "deny"\npaths = ["*.{a,b}"]', "gitignore"),
        (b'[[rule]]\neffect = "deny"\ncommands = ["curl * | sh"]', "one command"),
        (b"x = " + b"[" * 5000, "TOML"),
    ],
)
def test_a_policy_that_would_not_do_what_it_says_is_refused(text, problem):
    with pytest.raises(UsageError, match=problem):
        parse_policy(text)
