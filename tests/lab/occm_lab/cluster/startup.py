"""Fills a cluster's namespaces, in order."""

import sys
from typing import Any

from .. import config, control_plane, kubernetes, processes, seed
from ..layout import GATEWAY, KEYSTONE_HOST, POD_CIDRS, Instance
from ..rest import Cloud
from . import chassis, images, network, nodes

NODES = ("n1", "n2", "n3")
# Two, so that a rolling update has a standby. No taint keeps other pods off them.
CONTROL_PLANE = NODES[:2]


def start(lab: Instance) -> None:
    network.create()
    manifest = control_plane.start(lab, start_chassis=chassis.start)
    print("starting the nodes ...", file=sys.stderr)
    processes.start(lab, "octavia-health-manager", processes.hosted(lab, "health-manager"))
    manifest["urls"]["keystone_https"] = _serve_keystone_by_name(lab)
    tenant = Cloud.log_in(manifest["urls"], seed.TENANT, seed.TENANT)
    network.route_tenant_ipv6(tenant, manifest)
    network.connect_api_server(Cloud.log_in(manifest["urls"], "admin", "admin"), manifest)
    manifest["security_groups"] = _create_security_groups(tenant)
    manifest["cluster"] = {"nodes": NODES, "control_plane": CONTROL_PLANE}
    images.build_basics(lab)
    nodes.add(lab, manifest, NODES, zone=None)

    api = kubernetes.client(lab, lab.url("kubernetes"))
    for name in CONTROL_PLANE:
        labels = {"node-role.kubernetes.io/control-plane": ""}
        api.patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})
    control_plane.write_client_files(lab, manifest)


def _serve_keystone_by_name(lab: Instance) -> str:
    """DNS and HTTPS, so that the image's resolver and CA roots have work to do."""
    dnsmasq = ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file"]
    dnsmasq += ["--no-resolv", "--no-hosts", "--local=/#/", "--user=root", "--log-facility=-"]
    processes.start(lab, "dnsmasq", [*dnsmasq, f"--host-record={KEYSTONE_HOST},{GATEWAY}"])
    front = lab.etc / "keystone-https.cfg"
    values = {"gateway": GATEWAY, "port": str(lab.port("keystone"))}
    front.write_text(config.render(lab, "cluster/keystone-https.cfg", **values))
    processes.start(lab, "keystone-https", ["haproxy", "-f", front])
    return f"https://{KEYSTONE_HOST}:5000/v3"


def _create_security_groups(tenant: Cloud) -> dict[str, str]:
    """What a cluster's installer adds to the default group. Tests take either off the nodes."""
    families = ("IPv4", "IPv6")
    node_ports = {"port_range_min": 30000, "port_range_max": 32767}
    rules: dict[str, list[dict[str, Any]]] = {
        "node-ports": [
            {"ethertype": family, "protocol": protocol, **node_ports}
            for family in families
            for protocol in ("tcp", "udp")
        ],
        "pods": [
            {"ethertype": family, "remote_ip_prefix": cidr}
            for family, cidr in zip(families, POD_CIDRS, strict=True)
        ],
    }
    neutron, groups = tenant["neutron"], {}
    for name, wanted in rules.items():
        groups[name] = neutron.create("/v2.0/security-groups", "security_group", name=name)["id"]
        common = {"security_group_id": groups[name], "direction": "ingress"}
        body = {"security_group_rules": [common | rule for rule in wanted]}
        neutron.post("/v2.0/security-group-rules", body)
    return groups
