"""The physical network: what a cloud's operator wires, and a host on the far side of it."""

from ipaddress import ip_interface
from typing import Any

from .. import seed
from ..layout import GATEWAY
from ..rest import Cloud
from . import chassis
from .links import add_address, add_namespace, complete_checksums, forbid_metadata, ip, sysctl

OUTSIDE = "outside"
# Two of each family, so that source ranges can admit one and exclude the other.
OUTSIDE_ADDRESSES = ("192.0.2.100/24", "192.0.2.200/24", "2001:db8:a::100/64", "2001:db8:a::200/64")
OUTSIDE_GATEWAYS = ("192.0.2.1/24", "2001:db8:a::1/64")
PUBLIC_GATEWAYS = (f"{GATEWAY}/24", "198.51.100.1/24", "2001:db8:e::1/64")
# Where Octavia meets its amphorae.
MANAGEMENT = ip_interface("198.19.0.1/16")


def create() -> None:
    forbid_metadata(None)
    sysctl(None, "ipv4.ip_forward=1", "ipv6.conf.all.forwarding=1")
    ip(
        None,
        *(f"link add name {name} up type bridge" for name in ("public", "underlay", "management")),
    )
    ip(None, *(add_address("public", address) for address in PUBLIC_GATEWAYS))
    ip(None, add_address("management", str(MANAGEMENT)))
    complete_checksums(None, "public")

    add_namespace(OUTSIDE)
    ip(None, f"link add name {OUTSIDE} up type veth peer eth0 netns {OUTSIDE}")
    ip(None, *(add_address(OUTSIDE, address) for address in OUTSIDE_GATEWAYS))
    ip(OUTSIDE, "link set eth0 up", *(add_address("eth0", each) for each in OUTSIDE_ADDRESSES))
    ip(OUTSIDE, *(f"route add default via {ip_interface(each).ip}" for each in OUTSIDE_GATEWAYS))


def route_tenant_ipv6(tenant: Cloud, manifest: dict[str, Any]) -> None:
    """IPv6 has no floating IPs: the cloud's operator routes the tenant's prefix to its router."""
    router = tenant["neutron"].get(f"/v2.0/routers/{manifest['router_id']}")["router"]
    addresses = [
        each["ip_address"] for each in router["external_gateway_info"]["external_fixed_ips"]
    ]
    ip(None, f"route add {seed.TENANT_IPV6} via {next(each for each in addresses if ':' in each)}")


def connect_api_server(admin: Cloud, manifest: dict[str, Any]) -> None:
    """A port on the nodes' network, through which `kubectl logs` and `exec` reach the kubelets."""
    host = chassis.GATEWAY_HOST
    port = admin["neutron"].create(
        "/v2.0/ports",
        "port",
        name="kube-apiserver",
        project_id=manifest["tenant"]["project_id"],
        network_id=manifest["networks"]["private"],
        fixed_ips=[{"subnet_id": manifest["subnets"]["private-v4"]}],
        **{"binding:host_id": host},
    )
    chassis.plug(host, port["id"], port["mac_address"], None, "private")
    prefix = seed.TENANT_IPV4.partition("/")[2]
    # Neither may `outside` reach the tenant's network this way, nor its router advertise here.
    sysctl(None, "ipv6.conf.private.disable_ipv6=1")
    ip(None, add_address("private", f"{port['fixed_ips'][0]['ip_address']}/{prefix}"))
    ip(None, "link set private up", f"rule add iif {OUTSIDE} to {seed.TENANT_IPV4} unreachable")
