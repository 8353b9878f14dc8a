import djcane
import pytest


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A small synthetic data set."""
    folder = tmp_path_factory.mktemp("synthetic")
    return djcane.generate(folder, nodes=800, edges=4000, classes=4, features=200, labelled=1)
