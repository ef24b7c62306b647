"""Nova's fake driver, made to start a machine for each server of a cluster."""

from typing import Any

from nova.virt.fake import FakeDriver

from ..cluster import links
from ..cluster.machines import ROLE_KEY, Machine, Role
from ..layout import Instance


def _machine(instance: Any) -> Machine:
    return Machine.of(Instance.from_environment(), instance.hostname, instance.uuid)


class MachineDriver(FakeDriver):
    def spawn(self, context: Any, instance: Any, *arguments: Any, **options: Any) -> None:
        super().spawn(context, instance, *arguments, **options)
        self._start(instance, options["network_info"])

    def power_on(self, context: Any, instance: Any, vifs: Any, *rest: Any, **options: Any) -> None:
        """A reboot comes here too."""
        super().power_on(context, instance, vifs, *rest, **options)
        _machine(instance).stop()
        self._start(instance, vifs)

    def power_off(self, instance: Any, *arguments: Any, **options: Any) -> None:
        _machine(instance).stop()
        super().power_off(instance, *arguments, **options)

    def destroy(self, context: Any, instance: Any, *arguments: Any, **options: Any) -> None:
        _machine(instance).delete()
        super().destroy(context, instance, *arguments, **options)

    def attach_interface(self, context: Any, instance: Any, image_meta: Any, vif: Any) -> None:
        if (machine := _machine(instance)).is_running:
            self._plug(machine, vif)

    def detach_interface(self, context: Any, instance: Any, vif: Any) -> None:
        _machine(instance).unplug(vif["id"])

    def _start(self, instance: Any, vifs: Any) -> None:
        machine = _machine(instance)
        machine.create_network()
        for vif in vifs:
            self._plug(machine, vif)
        # The kubelet reports this as the node's system UUID.
        machine.write("/etc/machine-id", instance.uuid.replace("-", "") + "\n")
        machine.start(Role(instance.metadata.get(ROLE_KEY, Role.SERVER)))

    def _plug(self, machine: Machine, vif: Any) -> None:
        """Configures the interface as DHCP would. The first port's default routes win."""
        interface = machine.plug(self._host, vif["id"], vif["address"])
        metric = len(machine.ports)
        lines = [f"link set {interface} up"]
        for subnet in vif["network"]["subnets"]:
            prefix = subnet["cidr"].partition("/")[2]
            lines += [
                links.add_address(interface, f"{ip['address']}/{prefix}") for ip in subnet["ips"]
            ]
            if subnet["ips"] and (gateway := (subnet["gateway"] or {}).get("address")):
                lines.append(f"route append default via {gateway} dev {interface} metric {metric}")
        links.ip(machine.key, *lines)
