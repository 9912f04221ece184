import os

import pytest
from machines import Network, why_not_here


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if reason := why_not_here():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    network = Network(tmp_path_factory.mktemp("machines"))
    yield network
    network.close()
