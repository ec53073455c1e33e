import pytest

from tests.harness import numbered

HOSTILE = "[b]<img src=x onerror=alert(1)>\x1b[31m"


@pytest.fixture
def incident(project):
    """An agent edits three files and deletes a secret. A person then overlaps one of the edits."""
    project.write({"a": numbered(), "b": numbered(), ".env": "API_TOKEN=tok-0123456789abcdef\n"})
    project.agent("sed -i '2s/.*/agent/' a b; rm .env", "work")
    project.amber("run", "--session", "work", "--", "sh", "-c", 'echo "$0</td>" > "$0"', HOSTILE)
    project.write({"b": numbered(line2="person")})
    return project
