"""Keeping the replicas of Ray Serve off the interfaces that their node does not use."""

import ray
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica


def listen_on_the_nodes_address() -> None:
    """Call it in a replica's constructor. After that, Serve opens a gRPC port, and would do so on every interface."""
    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)
