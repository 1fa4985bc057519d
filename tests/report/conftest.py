import threading

import pytest

from verl_puer.api.review import review_server


@pytest.fixture
def serve():
    """Return a function that serves a run's review page until the test ends."""
    servers = []

    def start(folder):
        servers.append(server := review_server(folder))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
