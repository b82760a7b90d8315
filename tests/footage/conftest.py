from contextlib import contextmanager

import pytest


@pytest.fixture
def full_disk():
    """`with full_disk(after):` the system refuses to let any file grow beyond so many bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(after):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (after, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return limited
