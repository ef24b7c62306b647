"""`make demo`: the controller at work, seen through kubectl and the openstack client."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import LabError, kubernetes, lifecycle, nodes, processes
from .layout import SOURCE, Instance
from .rest import Cloud
from .seed import TENANT

RBAC = SOURCE.parent.parent / "manifests/rbac.yaml"
CONTROLLER = "demo-controller"
NODES = ("demo-1", "demo-2", "demo-3")
STOPPED = NODES[-1]
SERVICE = "/api/v1/namespaces/default/services/web"
BALANCER = "kube_service_demo_default_web"
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"

NODE_COLUMNS = {
    "NAME": ".metadata.name",
    "PROVIDER-ID": ".spec.providerID",
    "ZONE": r".metadata.labels.topology\.kubernetes\.io/zone",
    "ADDRESSES": '.status.addresses[?(@.type=="InternalIP")].address',
    "TAINTS": ".spec.taints[*].key",
}


def run(lab: Instance, binary: Path) -> None:
    if not os.access(binary, os.X_OK):
        raise LabError(f"{binary} is not an executable; run `cargo build`")
    with lifecycle.running(lab) as borrowed, contextlib.ExitStack() as cleanup:
        demo = Demo(lab)
        demo.require_unused_cluster()
        cleanup.callback(demo.stop_controller)
        if borrowed:
            cleanup.callback(demo.tidy_up)
        demo.join_nodes()
        demo.start_controller(binary.resolve())
        demo.show_routes()
        demo.expose_service()
        demo.stop_server()
        _heading(f"Done. The controller's log stays in {lab.logs / CONTROLLER}.log")


def _heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}", flush=True)


def _taints(node: Any) -> set[str]:
    return {taint["key"] for taint in node["spec"].get("taints", ())}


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
        _heading("1. Three servers boot, and register as Nodes that may not run pods yet")
        nodes.add(self.lab, NODES, zone=None, pod_cidrs=True)
        self._show_servers()
        self._show_nodes("NAME", "PROVIDER-ID", "TAINTS")

    def start_controller(self, binary: Path) -> None:
        _heading("2. The controller starts under the shipped role, and initializes them")
        self._show("kubectl", "apply", "-f", os.path.relpath(RBAC))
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
        self._await("initialized nodes", lambda: not any(map(_taints, self._nodes())))
        self._show_nodes(*NODE_COLUMNS)

    def show_routes(self) -> None:
        _heading("3. Each node's pod ranges are routed to it")
        self._await("routes", lambda: len(self._routes()) == 2 * len(NODES))
        self._show("openstack", "router", "show", self.manifest["router_id"], "-c", "routes")

    def expose_service(self) -> None:
        _heading("4. A Service gets an Octavia load balancer and a floating IP")
        self._show("kubectl", "create", "service", "loadbalancer", "web", "--tcp=80:8080")
        self._await("an address", lambda: bool(self._ingress()))
        self._show("kubectl", "get", "service", "web")
        self._show("kubectl", "events", "--for", "service/web")
        columns = ("-c", "name", "-c", "vip_address", "-c", "provisioning_status")
        self._show("openstack", "loadbalancer", "list", "--name", BALANCER, *columns)
        columns = ("-c", "name", "-c", "address", "-c", "protocol_port")
        self._show("openstack", "loadbalancer", "member", "list", f"pool_0_{BALANCER}", *columns)
        columns = ("-c", "floating_ip_address", "-c", "fixed_ip_address", "-c", "description")
        self._show("openstack", "floating", "ip", "show", self._ingress()[0]["ip"], *columns)

    def stop_server(self) -> None:
        _heading("5. A server stops. Its Node is kept, and tainted as shut down")
        self._show("openstack", "server", "stop", STOPPED)
        # The lab has no node controller to notice that the kubelet has fallen silent.
        silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
        patch = json.dumps({"status": {"conditions": [silent]}})
        self._show("kubectl", "patch", "node", STOPPED, "--subresource=status", "-p", patch)
        self._await("the taint", lambda: any(SHUTDOWN in _taints(each) for each in self._nodes()))
        self._show_servers()
        self._show_nodes("NAME", "TAINTS")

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
        self._show("openstack", "server", "list", "--name", "^demo-", *columns)

    def _show_nodes(self, *names: str) -> None:
        columns = ",".join(f"{name}:{NODE_COLUMNS[name]}" for name in names)
        self._show("kubectl", "get", "nodes", "-o", f"custom-columns={columns}")

    def _show(self, *command: str) -> None:
        print(f"\n$ {shlex.join(command)}", flush=True)
        files = self.manifest["files"]
        environment = processes.environment(self.lab) | {
            "KUBECONFIG": files["kubeconfig"],
            "OS_CLIENT_CONFIG_FILE": files["clouds.yaml"],
            "OS_CLOUD": TENANT,
        }
        if status := subprocess.run(command, env=environment, check=False).returncode:
            raise LabError(f"{command[0]} failed with status {status}")
