"""Gives every test a time-out and a temporary folder."""

import signal
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

TIMEOUT_SECONDS = 60


class TimedTest(unittest.TestCase):
    def setUp(self) -> None:
        signal.signal(signal.SIGALRM, lambda *_: self.fail("the test timed out"))
        signal.alarm(TIMEOUT_SECONDS)
        self.addCleanup(signal.alarm, 0)
        self.folder = Path(self.enterContext(TemporaryDirectory()))
