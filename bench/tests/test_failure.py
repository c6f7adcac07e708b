"""Drills, on made-up ranks and events."""

import os
import unittest

from runner import failure
from runner.drill import VICTIM, Drill, Event
from runner.job import JobError, Launch
from runner.results import Results


def rank(number: int, script: str) -> Launch:
    say = f'say() {{ echo "@ $1 {number} $$ 0 $2"; }}'
    return ["sh", "-c", f"{say}; {script}"], os.environ


def survivors(what: str, *seconds: float, text: str = "") -> list[Event]:
    return [Event(what, time, text, rank) for rank, time in zip((0, 1, 3), seconds, strict=False)]


def judged(*rounds: list[Event]) -> tuple[list[str], list[str]]:
    """The row of the table, and the outcomes of its two verdicts."""
    results = Results()
    for events in rounds:
        results.add(failure.KILL.key(failure.OURS[0]), failure.judge(0, events)[0])
    [table] = failure.tables(results)
    return table.rows[1][1:], [verdict.cells()[-1] for verdict in table.verdicts]


class DrillTest(unittest.TestCase):
    def test_it_ends_when_all_but_the_victim_are_done(self) -> None:
        scripts = {VICTIM: "say ready; exec sleep 60"}
        ranks = [rank(n, scripts.get(n, "say ready; say failed why; say done")) for n in range(4)]
        with Drill(ranks, 4) as drill:
            figures, quote = failure.judge(*drill.run("count", 0, patience_seconds=10))
        self.assertEqual((figures["told"], quote), (3, "why"))

    def test_a_job_that_does_not_start_fails_with_its_output(self) -> None:
        with (
            Drill([rank(0, "echo no such option")], 4) as drill,
            self.assertRaisesRegex(JobError, "no such option"),
        ):
            drill.run("kill", 0, patience_seconds=10)


class VerdictTest(unittest.TestCase):
    def test_the_last_survivor_of_the_worst_round_counts(self) -> None:
        recovered = survivors("recovered", 0.2, 0.2, 0.3)
        rounds = [
            survivors("failed", 0.001, last, 0.002, text="rank 2 died") + recovered
            for last in (0.01, 0.02, 0.15)
        ]
        row, outcomes = judged(*rounds)
        self.assertEqual(row[:2], ["3 in 20.0 ms (worst of 3: 150)", "3"])
        self.assertEqual(outcomes, ["MISSED", "met"])

    def test_a_survivor_that_is_never_told_misses_the_target(self) -> None:
        row, outcomes = judged(survivors("failed", 0.001, 0.002, text="rank 21 died"))
        self.assertEqual((row, outcomes), (["2 in 2.00 ms", "0", "no"], ["MISSED", "MISSED"]))

    def test_silence_and_wrong_results_are_results(self) -> None:
        self.assertEqual(judged([])[0][0], "no: nothing within 4 s")
        wrong = survivors("returned", 0.1, 0.1, text="wrong")
        self.assertEqual(judged(wrong)[0][0], "no: 2 get a wrong result")
