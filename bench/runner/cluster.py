"""Hosts made of network namespaces, by bench/hosts."""

import subprocess
from dataclasses import dataclass
from functools import cache
from subprocess import PIPE

from .job import output
from .machine import ROOT, UnavailableError

HOSTS = str(ROOT / "bench/hosts")


@dataclass(frozen=True)
class Cluster:
    """Made on first use. It lasts as long as this process, however that ends."""

    hosts: int
    megabits: int = 0  # Each link's rate a second; with none, as fast as the processors allow.
    delay_micros: int = 0  # One way.

    def require(self) -> None:
        _start(self)

    def on(self, host: int) -> list[str]:
        """The words before a command that run it on a host."""
        return ["env", f"HOSTS_ID={_start(self).pid}", HOSTS, "on", f"host{host}"]

    def address(self, host: int) -> str:
        return f"10.77.0.{host + 1}"

    def bytes_sent(self) -> int:
        """By all hosts so far, as their interfaces count them."""
        counter = ["cat", "/sys/class/net/eth0/statistics/tx_bytes"]
        return sum(int(output([*self.on(host), *counter])) for host in range(self.hosts))

    def __str__(self) -> str:
        rate = f" at {self.megabits / 1000:g} Gbit/s" if self.megabits else ""
        delay = f" with {self.delay_micros / 1000:g} ms of delay" if self.delay_micros else ""
        return f"{self.hosts} hosts{rate}{delay}"


@cache
def _start(cluster: Cluster) -> subprocess.Popen[str]:
    """The process whose id is the cluster's, and which holds it until its input closes."""
    flags = {"-r": cluster.megabits, "-d": cluster.delay_micros}
    options = [f"{flag}{value}" for flag, value in flags.items() if value]
    holder = subprocess.Popen(
        [HOSTS, "up", *options, str(cluster.hosts)], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True
    )
    assert holder.stdout
    if not holder.stdout.readline():
        raise UnavailableError(holder.communicate()[1].strip().removeprefix("hosts: "))
    return holder
