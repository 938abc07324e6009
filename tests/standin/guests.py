"""The stand-in's second mode: behind each VM is a test host, which runs the VM's real start-up script.

    with Guests(network) as guests:           # `network` is a tests.hosts.harness.Network
        guests.cloud                          # the StandIn, listening on the network's gateway
        guests.environment                    # for roost: with an ssh, and a gcloud that tunnels, to the VMs
        guests.host(vm)                       # the test host, once it has booted

A stop, a deletion or a preemption presses the power button, and cuts the power 30 seconds later. The VPC's
firewall rules hold for ports 22 and 9618, and hosts that were on the network first cannot connect in.
"""

import shlex
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from roost.providers.gce.deploy.network import IAP_RANGE
from tests.hosts import images
from tests.hosts.harness import Host, Network, wait_for
from tests.standin.compute import last
from tests.standin.core import StandIn
from tests.standin.families.consoles import SCRIPT_TAG, Consoles
from tests.standin.families.images import Images, boot_disk
from tests.standin.families.instances import STOP_SECONDS, Instances, Vm
from tests.standin.families.routing import Firewalls
from tests.standin.metadata import MetadataServer

_CONSOLE = "/var/log/console"
_RUNNER = f"""\
curl -fsS -H 'Metadata-Flavor: Google' -o /root/startup-script \\
    "http://${{GCE_METADATA_HOST:?}}/computeMetadata/v1/instance/attributes/startup-script"
chmod 700 /root/startup-script
/root/startup-script 2>&1 | sed -u 's|^|{SCRIPT_TAG}|' >>{_CONSOLE}
"""


class Guests:
    def __init__(self, network: Network, image: str = "condor") -> None:
        """`image` is the test hosts' image that stands for Google's public ones."""
        self.image = image
        self.consoles: dict[str, str] = {}
        """The last that was read from each VM's console, by name: it outlives the VM."""
        self._network = network
        self._site = [host.address for host in network.hosts.values()]
        self._hosts: dict[str, Host] = {}
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()
        self._tunnels = network.directory / "tunnels"

    def __enter__(self) -> Self:
        images.stock_packages("nftables")
        with ExitStack() as undo:
            self.cloud = undo.enter_context(StandIn(host=self._network.gateway))
            # Nodes close the metadata server's whole address to jobs, which must still reach their buckets.
            self.metadata = undo.enter_context(MetadataServer(self.cloud, self._network.second_gateway))
            undo.callback(self._close)
            self._undo = undo.pop_all()
        self.cloud[Instances].on_start.append(self._start)
        self.cloud[Consoles].read = self.console
        self._tunnels.mkdir()
        gcloud = self._network.directory / "bin/gcloud"
        tunnel = [sys.executable, "-I", str(Path(__file__).with_name("gcloud.py")), str(self._tunnels)]
        gcloud.write_text(f'#!/bin/sh\nexec {shlex.join(tunnel)} "$@"\n')
        gcloud.chmod(0o755)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @property
    def environment(self) -> dict[str, str]:
        return self._network.environment | {"GCE_METADATA_HOST": self.metadata.address}

    def host(self, vm: Vm) -> Host:
        return wait_for(lambda: self._hosts.get(vm.id), f"{vm.name} to boot", every_s=0.1)

    def console(self, vm: Vm) -> str:
        if host := self._hosts.get(vm.id):
            with suppress(RuntimeError):
                if text := host.run(f"cat {_CONSOLE}", check=False).stdout:
                    self.consoles[vm.name] = text
        return self.consoles.get(vm.name, "")

    def _close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _start(self, vm: Vm) -> None:
        self._threads.append(threading.Thread(target=self._live, args=(vm,)))
        self._threads[-1].start()

    def _live(self, vm: Vm) -> None:
        """From one boot to the loss of power."""
        tunnel = self._tunnels / f"{self.cloud.project} {vm.zone} {vm.name}"
        try:
            host = self._boot(vm)
            tunnel.write_text(host.address)
            while (host.running or host.rebooting) and vm.status == "RUNNING" and not self._closing.wait(0.1):
                if host.rebooting:
                    host.kill()
                    self._boot(vm)
            if host.running and not self._closing.is_set():
                self._press_power_button(vm, host)
            tunnel.unlink()
            host.kill()
        except Exception:
            self.cloud.violations.append(traceback.format_exc())
        if vm.status == "RUNNING":
            self.cloud[Instances].power_off(vm)

    def _boot(self, vm: Vm) -> Host:
        if host := self._hosts.get(vm.id):
            host.boot()
        else:
            source = self.cloud[Images].sources.get(last(boot_disk(vm.properties)["sourceImage"]))
            disk = {"copy_of": self._hosts[source.id]} if source else {"image": self.image}
            host = self._network.add(vm.name, domain=f"{vm.zone}.c.{self.cloud.project}.internal", **disk)
            # For every unit, from this boot on: nothing on the host may go looking for Google's own address.
            setting = f"GCE_METADATA_HOST={self.metadata.address}"
            host.write(
                "/etc/systemd/system.conf.d/metadata.conf", f"[Manager]\nDefaultEnvironment={setting}\n"
            )
            host.run(f"systemctl set-environment {setting}; : >{_CONSOLE}")
        vm.address = host.address
        host.run(self._firewall(vm))
        host.write("/root/runner", _RUNNER)
        host.run("systemd-run --unit google-startup-scripts -p KillMode=process sh -e /root/runner")
        self._hosts[vm.id] = host
        return host

    def _firewall(self, vm: Vm) -> str:
        """As routing rules, which need no package and leave the host's own packet filter to the product."""
        with self.cloud.lock:
            firewalls, proxy = self.cloud[Firewalls], IAP_RANGE.partition("/")[0]
            among_vms, through_proxy = firewalls.lets_in(vm, 9618, vm), firewalls.lets_in(vm, 22, proxy)
        tcp = "iif eth0 ipproto 6"
        rules = [f"pref 10 from {address} {tcp} dport 1-32767 blackhole" for address in self._site]
        rules += [f"pref 20 {tcp} dport 9618 table local"] * among_vms
        rules += [f"pref 20 from {self._network.gateway} {tcp} dport 22 table local"] * through_proxy
        rules += [f"pref 30 {tcp} dport 1-32767 blackhole", "pref 40 table local"]
        return "\n".join([*(f"ip rule add {rule}" for rule in rules), "ip rule delete pref 0"])

    def _press_power_button(self, vm: Vm, host: Host) -> None:
        self.console(vm)
        with suppress(RuntimeError):
            host.run("systemctl poweroff --no-block", check=False)
        deadline = time.monotonic() + STOP_SECONDS
        while host.running and time.monotonic() < deadline and not self._closing.wait(0.1):
            pass
