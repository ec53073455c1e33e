import pytest
from hypothesis import given
from hypothesis import strategies as st

from ambervault.core.redaction import Redactor, secrets_in_env_file, secrets_in_environment

FILLER = "a1B2c3D4e5F6g7H8i9J0"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("key {} here", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("t = {}", "ghp_" + FILLER),
        ("client({!r})", "sk-" + FILLER),
        ("{}", f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}"),
        ("postgres://app:{}@db/x", "p@ss"),
        ("Authorization: Basic {}", "dXNlcjpwdw=="),
        ("export DB_PASSWORD={}", "swordfish"),
        ("export API_KEY='{}'", "two words"),
        ('"api_key": "{}",', FILLER),
        ("password: {}\n", "hunter2hunter"),
        ("token: {} # prod\n", "abcd1234efgh"),
        ("postgres://u:{}@h", "ab/cd1234"),
        ('echo "DB_PASSWORD=\\"{}\\""', "hunter2xyz"),
        ("https://h/x?access_token={}&y", "abc"),
        ("-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END RSA PRIVATE KEY-----", FILLER),
    ],
)
def test_a_secret_in_a_file_is_masked(template, secret):
    masked = Redactor().mask(template.format(secret).encode()).decode()

    assert secret not in masked and "[masked]" in masked


@pytest.mark.parametrize(
    "code",
    [
        "token = get_token()",
        "password = request.form['password']",
        "login(password=password, token=token2)",
        "SECRET_KEY = os.environ['SECRET_KEY']",
        "API_TOKEN=$OTHER",
        'API_TOKEN="${OTHER}"',
        "max_tokens = 100000000",
        "class_name = 'sk-spinner-double-bounce'",
        "http://localhost:8000/@me",
    ],
)
def test_code_that_only_speaks_of_secrets_is_left(code):
    assert Redactor().mask(code.encode()) == code.encode()


@pytest.mark.parametrize(
    "command",
    [
        "x --token abc",
        "x --db-password=abc",
        "mysql -u root -pabc",
        "curl -u me:abc h",
        "x secret=abc",
    ],
)
def test_on_a_command_line_a_name_is_enough(command):
    assert "abc" not in Redactor().mask_text(command)


def test_every_value_in_an_environment_file_is_masked():
    content = b'\xef\xbb\xbfA=one\r\nexport B="two\nlines"\r\n# C=three\r\n'

    masked = Redactor().mask(content, "config/.ENV.local")

    assert masked == b"\xef\xbb\xbfA=[masked]\r\nexport B=[masked]\n[masked]\r\n# C=[masked]\r\n"
    assert Redactor().mask(content, ".env.example") == content


def test_values_are_known_by_their_names_or_their_looks():
    content = f"DEBUG=production\r\nDB_PASS='a b c d'\r\nX={FILLER} # note\r\n".encode()
    variables = [(b"GH_TOKEN", b"t"), (b"SSH_AUTH_SOCK", b"/tmp/s"), (b"KEYBOARD", b"us")]

    assert set(secrets_in_env_file(content)) == {b"a b c d", FILLER.encode()}
    assert list(secrets_in_environment(variables)) == [b"t"]


PIECES = [b"TOKEN=", b"password", b": ", b"'", b'"', b"\n", b"://", b"@", b"x1y2z3w4", b" ", b"A="]


@given(st.lists(st.sampled_from(PIECES)).map(b"".join), st.sampled_from(["", ".env"]))
def test_masking_keeps_the_lines(content, path):
    masked = Redactor([b"w4\nTOKEN"]).mask(content, path)

    assert masked.count(b"\n") == content.count(b"\n")


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("c.yml", "secret: ab.cdSECRET"),
        ("c.yml", "DB_PASSWORD: hunterSECRET"),
        ("c.json", '{"passwd": "a$b SECRET", "x": 1}'),
        ("home/.netrc", "machine h login u password SECRET"),
        (".npmrc", "_auth=SECRET"),
        (".env", 'A="ab\\"cdSECRET"'),
    ],
)
def test_in_a_configuration_file_a_name_is_enough(path, content):
    assert b"SECRET" not in Redactor().mask(content.encode(), path)


@pytest.mark.parametrize(
    "words",
    [
        ["env", "PASSWORD=correct horse TAIL"],
        ["x", "--token=ab;TAIL"],
        ["x", "--password", "ab'cdTAIL"],
        ["sh", "-c", 'curl -d "{\\"password\\":\\"TAIL\\"}"'],
        ["agent", "-p", "log in; the password is TAIL"],
    ],
)
def test_no_part_of_a_secret_argument_is_recorded(project, words):
    with project.open() as workspace, workspace.start_step(words):
        pass

    assert "TAIL" not in project.ledger.read_text()
