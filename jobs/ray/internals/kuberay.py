"""What KubeRay's autoscaler may launch. Ray tells its jobs nothing of that, so we read what the autoscaler reads."""

import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

log = logging.getLogger("raymt")

NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def in_kuberay_pod() -> bool:
    """The operator sets both variables."""
    return "RAY_USAGE_STATS_KUBERAY_IN_USE" in os.environ and "RAY_CLUSTER_NAME" in os.environ


@cache
def kuberay_config() -> dict[str, Any]:
    """This pod's RayCluster in the form of `ray up`'s file, or nothing if it does not scale.

    The autoscaler shares the head's pod and service account. Where that may not read the RayCluster, there is none.
    """
    import requests
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    if not NAMESPACE.exists():
        return {}
    name = os.environ["RAY_CLUSTER_NAME"]
    try:
        cluster = KubernetesHttpApiClient(NAMESPACE.read_text().strip()).get(f"rayclusters/{name}")
    except requests.RequestException as error:
        if error.response is None or error.response.status_code != requests.codes.forbidden:
            log.warning(f"Only the pods that are up count, since the RayCluster {name} cannot be read: {error}")
        return {}
    spec = cluster["spec"]
    if not spec.get("enableInTreeAutoscaling"):
        return {}
    spec["workerGroupSpecs"] = [group for group in spec.get("workerGroupSpecs", []) if not group.get("suspend")]
    return _derive_autoscaling_config_from_ray_cr(cluster)
