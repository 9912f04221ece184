import errno
import os
import subprocess
import sys
import uuid

import boto3
import pytest
from moto.server import ThreadedMotoServer

from jobs.runs import lock
from model.errors import UserError
from pipeline.storage.folder import Folder

HOLD = "import sys; from jobs.runs.lock import *\nwith exclusive(Folder.at(sys.argv[1])): print(flush=True); input()"


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    for name, seconds in (("RENEW_SECONDS", 0.1), ("EXPIRY_SECONDS", 2)):
        monkeypatch.setattr(lock, name, seconds)
    boto3.client("s3", region_name="us-east-1").create_bucket(Bucket=(name := uuid.uuid4().hex))
    yield Folder.at(f"s3://{name}/run")
    server.stop()


def test_a_local_folder_is_held_until_its_holder_is_killed(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match=f"Another run .process {holder.pid} "), lock.exclusive(Folder.at(tmp_path)):
            pass
        holder.kill()
    with lock.exclusive(Folder.at(tmp_path)):
        assert str(holder.pid) not in (tmp_path / ".lock").read_text()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_refused_by_name(tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(lock.fcntl, "flock", flock)
    with pytest.raises(UserError, match=f"{tmp_path} has no locks"), lock.exclusive(Folder.at(tmp_path)):
        pass


def test_a_renewed_lease_refuses_a_second_run(bucket):
    with lock.exclusive(bucket), pytest.raises(UserError, match="Another run"), lock.exclusive(bucket):
        pass
    assert not bucket.exists(".lock")


def test_a_dead_holders_lease_expires(bucket):
    bucket.write(".lock", b"process 1 on elsewhere\ntoken\n")
    with lock.exclusive(bucket) as lease:
        assert lease.token.encode() in bucket.read(".lock")
