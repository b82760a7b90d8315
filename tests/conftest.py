import pytest
from analytic import Scene
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "cuda"], help="where the rasteriser and trainer run")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """The plain analytic scene. Tests that change it work on a copy."""
    return Scene().write(tmp_path_factory.mktemp("capture"))


@pytest.fixture(scope="session")
def result(capture, tmp_path_factory, device):
    """That scene's result folder, with default settings."""
    from panoless.trainer.reconstruction import reconstruct
    from panoless.trainer.settings import Settings

    folder = tmp_path_factory.mktemp("results") / "standard"
    reconstruct(capture, folder, Settings(device=device))
    return folder
