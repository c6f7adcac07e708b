"""The hosts are apart, and their links no faster than asked. Needs root, or is skipped."""

import socket
import subprocess
import unittest
from contextlib import ExitStack

from runner.cluster import HOSTS, Cluster
from runner.job import output
from runner.machine import UnavailableError
from runner.peers import TcpStream
from runner.series import Layout, Series
from runner.sizes import MB


class ClusterTest(unittest.TestCase):
    def started(self, cluster: Cluster) -> Cluster:
        try:
            cluster.require()
        except UnavailableError as why:
            self.skipTest(str(why))
        return cluster

    def microseconds(self, cluster: Cluster, size: int) -> float:
        series = Series("TCP stream", "", "", Layout(2, cores=1, cluster=self.started(cluster)))
        with ExitStack() as jobs:
            return TcpStream(jobs).time(series, (size,))[str(size)]

    def test_a_rate_holds_and_the_bytes_are_counted(self) -> None:
        cluster = Cluster(2, megabits=100)
        self.assertGreater(self.microseconds(cluster, MB), 0.85 * 8 * MB / 100)
        self.assertAlmostEqual(cluster.bytes_sent() / (7 * MB), 1.05, delta=0.1)

    def test_a_delay_holds_each_way(self) -> None:
        self.assertGreater(self.microseconds(Cluster(2, delay_micros=500), 8), 1000)

    def test_hosts_have_their_own_names_and_leave_this_machine_alone(self) -> None:
        before = output(["cat", "/etc/hosts"]), socket.if_nameindex()
        cluster = self.started(Cluster(3))
        self.assertEqual(output([*cluster.on(2), "uname", "-n"]), "host2")
        self.assertEqual((output(["cat", "/etc/hosts"]), socket.if_nameindex()), before)

    def test_wrong_usage_is_named(self) -> None:
        for words, cause in [
            ("up 33", "N is '33'"),
            ("up -r 1G 2", "-r is '1G'"),
            ("on", "a host"),
        ]:
            done = subprocess.run([HOSTS, *words.split()], capture_output=True, text=True)
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr)
