"""Ray Serve opens a port in each of its processes, for requests that they unpickle. It opens that
on every interface, even in a cluster that keeps to loopback, and has no setting for it."""

import ray
from ray.serve._private import replica


def keep_to_loopback() -> None:
    """For a deployment's constructor, which runs before the port is opened."""
    add_port = getattr(replica, "add_port_to_grpc_server", None)
    if add_port is not None and ray.util.get_node_ip_address() == "127.0.0.1":
        replica.add_port_to_grpc_server = lambda server, address: add_port(
            server, address.replace("[::]", "127.0.0.1")
        )
