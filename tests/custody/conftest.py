import pytest

from tests.harness import numbered

TOKEN = "tok-0123456789abcdef"


@pytest.fixture
def history(project):
    """One session edits `a` and deletes `.env`. Another has a secret of its own to keep."""
    project.write({"a": numbered(), ".env": f"API_TOKEN={TOKEN}\n"})
    project.agent("echo 'the other plan' > other", "other")
    project.agent("sed -i '2s/.*/agent/' a; rm .env", "work")
    return project
