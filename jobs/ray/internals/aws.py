"""cluster.yaml's node provider: Ray's own for AWS, with other instance types to try when AWS refuses one.

A second node type would not do. After a refused launch, Ray's autoscaler asks for the same type again, for ever.
"""

import logging
from typing import Any

from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException

log = logging.getLogger(__name__)


class FallbackProvider(AWSNodeProvider):
    def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> dict[str, Any]:
        """Ray takes a fallback to have the resources of the type that it stands in for."""
        wanted = node_config["InstanceType"]
        fallbacks: list[str] = self.provider_config.get("fallbacks", {}).get(wanted, [])
        *earlier, last = [wanted, *fallbacks]
        for instance_type in earlier:
            try:
                return super().create_node(node_config | {"InstanceType": instance_type}, tags, count)
            except NodeLaunchException as refusal:
                log.warning(f"AWS gave no {instance_type} ({refusal.category}). Trying the next type.")
        return super().create_node(node_config | {"InstanceType": last}, tags, count)
