import pytest

from jobs.ray.capacity import NodeResources, WorkerRequest, launchable_nodes, request_for
from model.errors import UserError

LAPTOP, GPUS = [NodeResources(8, 0)], [NodeResources(8, 0), NodeResources(48, 4), NodeResources(48, 4)]


@pytest.mark.parametrize(
    ("workers", "device", "lanes", "nodes", "elastic", "expected"),
    [
        ("auto", "auto", 2, LAPTOP, False, WorkerRequest(2, 2, False, 4)),
        ("auto", "auto", 16, LAPTOP, False, WorkerRequest(8, 8, False, 1)),
        ("auto", "cpu", 8, [NodeResources(8, 0, memory=2.5)], False, WorkerRequest(2, 2, False, 4)),
        (3, "cpu", 8, [NodeResources(4, 0), NodeResources(3, 1)], True, WorkerRequest(3, 3, False, 2)),
        ("auto", "auto", 8, GPUS, True, WorkerRequest(1, 8, True, 1)),
        ((2, 16), "cuda", 8, GPUS, True, WorkerRequest(2, 16, True, 1)),
    ],
)
def test_requests(workers, device, lanes, nodes, elastic, expected):
    assert request_for(workers, device, lanes, nodes, elastic) == expected


@pytest.mark.parametrize(
    ("workers", "device", "nodes", "message"),
    [
        (9, "auto", LAPTOP, "needs 9 CPUs.*can offer 8"),
        ("auto", "cuda", LAPTOP, "needs 1 GPU.*can offer 0. Set train.device=cpu"),
        ((9, 12), "auto", GPUS, "needs 9 GPUs.*can offer 8"),
    ],
)
def test_what_can_never_be_met_is_refused(workers, device, nodes, message):
    with pytest.raises(UserError, match=message):
        request_for(workers, device, 8, nodes, elastic=True)


def test_nodes_that_the_autoscaler_could_launch_count(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert launchable_nodes() == []
    (tmp_path / "ray_bootstrap_config.yaml").write_text(
        "{head_node_type: head, max_workers: 2, available_node_types: {"
        "head: {resources: {CPU: 8}, max_workers: 0}, gpu: {resources: {CPU: 48, GPU: 4}, max_workers: 5}}}"
    )
    assert launchable_nodes() == GPUS
