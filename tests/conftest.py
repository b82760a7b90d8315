import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=["cpu", "cuda"], help="where the rasteriser and trainer run")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")
