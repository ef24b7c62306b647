"""The demo for a machine that can't run a cluster: real APIs, but no kubelet and no packet."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import LabError, kubernetes, lifecycle, nodes, processes
from ..layout import PROJECT, Instance
from ..nodes import SHUTDOWN, taints
from ..rest import Cloud
from ..seed import TENANT
from .terminal import NODE_COLUMNS, heading, show, show_nodes

RBAC = PROJECT / "manifests/rbac.yaml"
CONTROLLER = "demo-controller"
NODES = ("demo-1", "demo-2", "demo-3")
STOPPED = NODES[-1]
SERVICE = "/api/v1/namespaces/default/services/web"
BALANCER = "kube_service_demo_default_web"


def run(lab: Instance, binary: Path) -> None:
    with lifecycle.running(lab, cluster=False) as running, contextlib.ExitStack() as cleanup:
        lab = running.lab
        demo = Demo(lab)
        demo.require_unused_cluster()
        cleanup.callback(demo.stop_controller)
        if running.borrowed:
            cleanup.callback(demo.tidy_up)
        demo.join_nodes()
        demo.start_controller(binary.resolve())
        demo.show_routes()
        demo.expose_service()
        demo.stop_server()
        heading(f"Done. The controller's log stays in {lab.logs / CONTROLLER}.log")


class Demo:
    def __init__(self, lab: Instance) -> None:
        self.lab = lab
        self.manifest = lab.manifest()
        self.cloud = Cloud.log_in(self.manifest["urls"], TENANT, TENANT)
        self.cluster = kubernetes.client(lab, self.manifest["urls"]["kubernetes"])

    def require_unused_cluster(self) -> None:
        if self._nodes() or self.cluster.answers(SERVICE) or self._servers():
            raise LabError("the running lab has nodes or a demo already; run `lab down` first")

    def join_nodes(self) -> None:
        heading("1. Three servers boot, and register as Nodes that may not run pods yet")
        nodes.add(self.lab, NODES, zone=None, pod_cidrs=True)
        self._show_servers()
        show_nodes(self.lab, "NAME", "PROVIDER-ID", "TAINTS")

    def start_controller(self, binary: Path) -> None:
        heading("2. The controller starts under the shipped role, and initializes them")
        show(self.lab, "kubectl", "apply", "-f", os.path.relpath(RBAC))
        account = "/api/v1/namespaces/kube-system/serviceaccounts/cloud-controller-manager"
        token = self.cluster.post(f"{account}/token", {"spec": {}})["status"]["token"]
        kubeconfig, config = self.lab.etc / "demo.kubeconfig", self.lab.etc / "demo.conf"
        kubeconfig.write_text(kubernetes.kubeconfig(self.lab, self.cluster.url, token))
        seeded = Path(self.manifest["files"]["cloud.conf"]).read_text()
        config.write_text(f"{seeded}\n[Route]\nrouter-id = {self.manifest['router_id']}\n")
        flags = [f"--cloud-config={config}", f"--kubeconfig={kubeconfig}", "--cluster-name=demo"]
        flags += [f"--cluster-cidr={nodes.CLUSTER_CIDR}", "--leader-elect=false"]
        flags += ["--bind-address=127.0.0.1", "--secure-port=0"]
        print(f"\n$ {shlex.join([binary.name, *flags])} &", flush=True)
        processes.start(self.lab, CONTROLLER, [binary, *flags])
        self._await("initialized nodes", lambda: not any(map(taints, self._nodes())))
        show_nodes(self.lab, *NODE_COLUMNS)

    def show_routes(self) -> None:
        heading("3. Each node's pod ranges are routed to it")
        self._await("routes", lambda: len(self._routes()) == 2 * len(NODES))
        show(self.lab, "openstack", "router", "show", self.manifest["router_id"], "-c", "routes")

    def expose_service(self) -> None:
        heading("4. A Service gets an Octavia load balancer and a floating IP")
        show(self.lab, "kubectl", "create", "service", "loadbalancer", "web", "--tcp=80:8080")
        self._await("an address", lambda: bool(self._ingress()))
        show(self.lab, "kubectl", "get", "service", "web")
        show(self.lab, "kubectl", "events", "--for", "service/web")
        columns = ("-c", "name", "-c", "vip_address", "-c", "provisioning_status")
        show(self.lab, "openstack", "loadbalancer", "list", "--name", BALANCER, *columns)
        columns = ("-c", "name", "-c", "address", "-c", "protocol_port")
        show(
            self.lab, "openstack", "loadbalancer", "member", "list", f"pool_0_{BALANCER}", *columns
        )
        columns = ("-c", "floating_ip_address", "-c", "fixed_ip_address", "-c", "description")
        show(self.lab, "openstack", "floating", "ip", "show", self._ingress()[0]["ip"], *columns)

    def stop_server(self) -> None:
        heading("5. A server stops. Its Node is kept, and tainted as shut down")
        show(self.lab, "openstack", "server", "stop", STOPPED)
        # The lab has no node controller to notice that the kubelet has fallen silent.
        silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
        patch = json.dumps({"status": {"conditions": [silent]}})
        show(self.lab, "kubectl", "patch", "node", STOPPED, "--subresource=status", "-p", patch)
        self._await("the taint", lambda: any(SHUTDOWN in taints(each) for each in self._nodes()))
        self._show_servers()
        show_nodes(self.lab, "NAME", "TAINTS")

    def tidy_up(self) -> None:
        """Leaves a lab that was already running as it was."""
        print("\nremoving what the demo made ...", file=sys.stderr)
        running = any(process.alive for process in self._controller())
        if self.cluster.answers(SERVICE):
            self.cluster.delete(SERVICE)
            if running:
                self._await("the Service to go", lambda: not self.cluster.answers(SERVICE))
        for node in self._nodes():
            self.cluster.delete(f"/api/v1/nodes/{node['metadata']['name']}")
        if running:
            self._await("the routes to go", lambda: not self._routes())
        for server in self._servers():
            self.cloud["nova"].delete(f"/servers/{server['id']}")

    def stop_controller(self) -> None:
        processes.stop(self.lab, self._controller(), gracefully=True)

    def _controller(self) -> list[processes.Process]:
        return processes.named(self.lab, CONTROLLER)

    def _nodes(self) -> list[Any]:
        return list(self.cluster.get("/api/v1/nodes")["items"])

    def _servers(self) -> list[Any]:
        servers = self.cloud["nova"].get("/servers")["servers"]
        return [server for server in servers if server["name"] in NODES]

    def _routes(self) -> list[Any]:
        router = self.cloud["neutron"].get(f"/v2.0/routers/{self.manifest['router_id']}")
        return list(router["router"]["routes"])

    def _ingress(self) -> list[Any]:
        return list(self.cluster.get(SERVICE)["status"]["loadBalancer"].get("ingress", ()))

    def _await(self, what: str, done: Callable[[], bool]) -> None:
        print(f"waiting for {what} ...", file=sys.stderr)
        processes.wait_until(self.lab, CONTROLLER, done, interval=0.5)

    def _show_servers(self) -> None:
        columns = ("-c", "Name", "-c", "Status", "-c", "Networks")
        show(self.lab, "openstack", "server", "list", "--name", "^demo-", *columns)
