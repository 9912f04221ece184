"""Reading AWS's notice. test_own_cluster.py follows one through to a real Ray node."""

import threading

import pytest
from metadata_stand_in import metadata_server, notice_for

from jobs.cluster.spot import seconds_left


@pytest.fixture
def metadata(tmp_path):
    with metadata_server(0, tmp_path / "notice") as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", server.notice
        server.shutdown()


def test_the_deadline_is_the_notices_own(metadata):
    url, notice = metadata
    assert seconds_left(url) is None
    notice.write_text(notice_for(90))
    assert 60 < seconds_left(url) <= 90
    notice.write_text(notice_for(-5))
    assert seconds_left(url) == 0


@pytest.mark.parametrize("text", ["", "{}", '{"time": "soon"}'])
def test_an_unreadable_notice_still_counts(metadata, text):
    url, notice = metadata
    notice.write_text(text)
    assert seconds_left(url) == 120
