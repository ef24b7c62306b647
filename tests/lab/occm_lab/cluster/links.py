"""`ip` and its relatives. A network namespace is named, or is None for the lab's own."""

from ..commands import output


def _within(namespace: str | None) -> list[str]:
    return ["nsenter", f"--net=/run/netns/{namespace}"] if namespace else []


def ip(namespace: str | None, *lines: str) -> None:
    output(*_within(namespace), "ip", "-batch", "-", stdin="".join(f"{line}\n" for line in lines))


def add_namespace(name: str) -> None:
    output("ip", "netns", "add", name)
    ip(name, "link set lo up")
    forbid_metadata(name)


def forbid_metadata(namespace: str | None) -> None:
    """No program in the lab may try a metadata service, so it fails at once."""
    ip(namespace, "route add prohibit 169.254.0.0/16", "route add prohibit fe80::a9fe:a9fe/128")


def add_address(interface: str, address: str) -> str:
    """A line for `ip`. IPv6 would otherwise hold the address back for a second."""
    return f"address add {address} dev {interface}" + (" nodad" if ":" in address else "")


def complete_checksums(namespace: str | None, interface: str) -> None:
    """For every interface that sends to Open vSwitch, which forwards unfinished checksums."""
    output(*_within(namespace), "ethtool", "--offload", interface, "tx", "off")


def sysctl(namespace: str | None, *settings: str) -> None:
    """Takes only keys below `net`, of which each network namespace has its own."""
    output(*_within(namespace), "busybox", "sysctl", "-w", *(f"net.{each}" for each in settings))
