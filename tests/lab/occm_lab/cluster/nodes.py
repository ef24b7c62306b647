"""Boots servers whose kubelets register them as Nodes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import kubernetes, nodes, processes
from ..layout import Instance
from .machines import ROLE_KEY, Machine, Role


def add(
    lab: Instance, manifest: dict[str, Any], names: Sequence[str], zone: str | None
) -> dict[str, str]:
    """Returns each new server's id by name, once its Node is Ready."""
    groups = [{"name": name} for name in ("default", *manifest["security_groups"])]
    fields = {"metadata": {ROLE_KEY: Role.NODE}, "security_groups": groups}
    servers = nodes.boot_servers(lab, manifest, names, zone, **fields)
    api = kubernetes.client(lab, manifest["urls"]["kubernetes"])

    def is_ready(name: str) -> bool:
        found = api.get(f"/api/v1/nodes?fieldSelector=metadata.name={name}")["items"]
        conditions = (each for node in found for each in node["status"].get("conditions", ()))
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    for name, server_id in servers.items():
        process = Machine.of(lab, name, server_id).process
        processes.wait_until(lab, process, partial(is_ready, name), interval=0.5)
    return servers
