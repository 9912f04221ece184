import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    from quick_runs import Project

    return Project(tmp_path, monkeypatch)
