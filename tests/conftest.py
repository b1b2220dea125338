import pytest
from containers import containers_of, use_containers
from project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def contained(project):
    yield use_containers(project)
    assert containers_of(project) == []
