import os

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _isolated(tmp_path_factory):
    """No test may reach the real home folder or its vault."""
    os.umask(0o022)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        for name in list(os.environ):
            if name.startswith(("AMBER_", "XDG_", "GIT_")):
                patch.delenv(name)
        yield


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.stop_recorders()


@pytest.fixture(params=["gate", "scan"])
def both_ways(project, request):
    project.gate = request.param == "gate"
