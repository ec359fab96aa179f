import pytest

from support.daemon import Daemon


@pytest.fixture
def daemons(tmp_path):
    """Makes a `support.daemon.Daemon` of streams and tables, which is killed when the test ends."""
    made = []

    def make(streams, folder=tmp_path, **tables):
        made.append(Daemon(folder, streams, **tables))
        return made[-1]

    yield make
    for daemon in made:
        daemon.close()
