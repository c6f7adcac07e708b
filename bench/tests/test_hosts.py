"""Checks that bench/hosts keeps hosts apart and limits their links. Most of this needs root."""

import socket
import subprocess
import sys
from pathlib import Path

from runner.job import HOSTS, MB

from .base import TimedTest

UNAVAILABLE = 77

# host0 listens, starts a sender on host1, and prints the seconds from its request to the last byte.
RECEIVER = """
import socket, subprocess, sys, time
hosts, sender, size = sys.argv[1:]
server = socket.create_server(("host0", 20000))
with subprocess.Popen([hosts, "on", "host1", sys.executable, "-c", sender, size]):
    link = server.accept()[0]
    start = time.monotonic()
    link.sendall(b"?")
    assert len(link.recv(int(size), socket.MSG_WAITALL)) == int(size)
    print(time.monotonic() - start)
"""
SENDER = """
import socket, sys
link = socket.create_connection(("host0", 20000))
link.recv(1)
link.sendall(bytes(int(sys.argv[1])))
"""


class HostsTest(TimedTest):
    def on(self, cluster: str, host: str, *command: object) -> str:
        shell = ["sh", "-c", f'"$0" on {host} "$@"; exit', HOSTS, *command]
        words = [str(word) for word in (HOSTS, "up", *cluster.split(), *shell)]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode == UNAVAILABLE:
            self.skipTest(done.stderr)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def seconds(self, cluster: str, size: int) -> float:
        return float(self.on(cluster, "host0", sys.executable, "-c", RECEIVER, HOSTS, SENDER, size))

    def test_a_link_is_no_faster_than_its_rate(self) -> None:
        self.assertGreater(self.seconds("-r 100 2", MB), 0.85 * 8 * MB / 100e6)

    def test_a_packet_is_delayed_in_each_direction(self) -> None:
        self.assertGreater(self.seconds("-d 5000 2", 8), 0.01)

    def test_hosts_have_their_own_names_and_leave_this_machine_alone(self) -> None:
        before = Path("/etc/hosts").read_text(), socket.if_nameindex()
        self.assertEqual(self.on("3", "host2", "uname", "-n"), "host2")
        self.assertEqual((Path("/etc/hosts").read_text(), socket.if_nameindex()), before)

    def test_a_host_has_an_address_on_each_rail(self) -> None:
        addresses = self.on("-R 2 2", "host1", "ip", "-4", "-brief", "address")
        self.assertRegex(addresses, r"rail0@.* 10.78.0.2/24 *\nrail1@.* 10.78.1.2/24$")

    def test_wrong_usage_is_named(self) -> None:
        for words, cause in [
            ("up 33", "N is '33'"),
            ("up -r 1G 2", "-r is '1G'"),
            ("up -R 17 2", "-R is '17'"),
            ("up -c cubic 2", "needs -R"),
            ("on", "a host"),
        ]:
            done = subprocess.run([HOSTS, *words.split()], capture_output=True, text=True)
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr)
