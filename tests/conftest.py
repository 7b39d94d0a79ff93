import matplotlib
import matplotlib.pyplot as plt
import pytest
import torch
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The tests that install the package take minutes, so they must not be left to the end."""
    items.sort(key=lambda item: "checkout" not in item.fixturenames)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def digits():
    from somlearn.continual import mnist

    return mnist(sample=True)


@pytest.fixture(scope="session", autouse=True)
def single_thread():
    """The models here are tiny, and threads would only wait for each other."""
    torch.set_num_threads(1)
