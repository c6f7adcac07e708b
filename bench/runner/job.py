"""Running timers. Each prints a key and a number a line, and "end" after each request."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE

PATIENCE_SECONDS = 300

Answer = dict[str, float]
Launch = tuple[Sequence[str], Mapping[str, str]]  # A command and its environment.


class JobError(Exception):
    """A program failed, hung or got a wrong result."""


class Job:
    """Processes that all get the same requests; the first speaks for all."""

    def __init__(
        self, name: str, launches: Sequence[Launch], patience: int = PATIENCE_SECONDS
    ) -> None:
        self._name = name
        self._patience = patience
        self.is_stopped = False
        self._processes = [
            subprocess.Popen(
                command, env=environment, stdin=PIPE, stdout=DEVNULL if rank else PIPE, text=True
            )
            for rank, (command, environment) in enumerate(launches)
        ]

    def ask(self, request: str) -> Answer:
        """Sends a request, after which the processes stay, asleep, for the next."""
        with self._deadline():
            for process in self._processes:
                assert process.stdin
                with suppress(BrokenPipeError):  # The answer will then be missing.
                    print(request, file=process.stdin, flush=True)
            answer, complete = self._read()
        if not complete:
            self.stop()
            raise JobError(f"{self._name} failed at the request '{request}'")
        return answer

    def finish(self) -> Answer:
        """Ends the input, and returns what the processes print before they exit."""
        with self._deadline():
            self._end_input()
            answer, _ = self._read()
            statuses = [process.wait() for process in self._processes]
        if any(statuses):
            raise JobError(f"{self._name} failed, with exit status {statuses}")
        return answer

    def stop(self) -> None:
        self.is_stopped = True
        for process in self._processes:
            process.terminate()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._end_input()
        for process in self._processes:
            with process:  # Closes its pipes and waits for it.
                pass

    def _end_input(self) -> None:
        for process in self._processes:
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.close()

    def _read(self) -> tuple[Answer, bool]:
        answer: Answer = {}
        for line in self._processes[0].stdout or ():
            if line == "end\n":
                return answer, True
            if match := re.fullmatch(r"(\w+) (-?[\d.]+)\n", line):
                answer[match[1]] = float(match[2])
            else:
                print(line, end="", file=sys.stderr)  # A library's own log.
        return answer, False

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        timer = threading.Timer(self._patience, self._give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _give_up(self) -> None:
        print(f"{self._name} gave no answer in {self._patience} s", file=sys.stderr)
        self.stop()


def run(name: str, launches: Sequence[Launch], patience: int = PATIENCE_SECONDS) -> Answer:
    """Runs processes that take no requests."""
    with Job(name, launches, patience) as job:
        return job.finish()


def output(command: Sequence[object], environment: Mapping[str, str] | None = None) -> str:
    """Runs a tool, and returns what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment, stdout=PIPE, text=True, check=False)
    if done.returncode:
        raise JobError(f"{done.stdout}{' '.join(words)} failed, with exit status {done.returncode}")
    return done.stdout.strip()
