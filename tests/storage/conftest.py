import pytest
from buckets import Proxy, new_bucket, reaching


@pytest.fixture
def proxy():
    with Proxy() as proxy, reaching(proxy.server_port):
        yield proxy


@pytest.fixture
def bucket(proxy):
    return new_bucket()
