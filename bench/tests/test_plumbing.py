"""Jobs, result files and the page."""

import os
import unittest
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import report
from runner import claims, jccl, job
from runner.results import Results
from runner.session import Session


def shell(script: str) -> job.Launch:
    return ["sh", "-c", script], os.environ


class JobTest(unittest.TestCase):
    def test_the_first_process_answers_each_request(self) -> None:
        echo = shell('while read -r size; do echo "$size 0.125"; echo end; done')
        with job.Job("echo", [echo, echo]) as timer:
            self.assertEqual([timer.ask("8"), timer.ask("16")], [{"8": 0.125}, {"16": 0.125}])

    def test_an_answer_that_is_cut_short_fails(self) -> None:
        with job.Job("timer", [shell("echo 8 1.0")]) as timer, self.assertRaises(job.JobError):
            timer.ask("8 16")

    def test_a_failure_of_any_rank_fails(self) -> None:
        with self.assertRaisesRegex(job.JobError, r"status \[0, 3\]"):
            job.run("timer", [shell("echo 8 1.0"), shell("exit 3")])


class LaunchTest(unittest.TestCase):
    def test_the_launch_is_timed_with_the_vector_module(self) -> None:
        ours = jccl.Jccl(Path("java"), [], mix=False, jobs=ExitStack())
        with patch("runner.job.output"), patch("runner.job.run", return_value={"clock": 0}) as run:
            claims.measure_launch(Session(ours, {}, Results(), 1, None))
        [(command, _)] = run.call_args.args[1]
        self.assertIn(jccl.VECTOR, command)


class FilesTest(unittest.TestCase):
    def test_results_come_back_only_in_their_own_version(self) -> None:
        results = Results({"GPU": "none"}, {"series": {"8": [0.1, 0.2]}}, {"NCCL": "no GPU"})
        with TemporaryDirectory() as folder:
            file = Path(folder, "results.json")
            results.save(file)
            self.assertEqual(Results.load(file), results)
            file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
            with self.assertRaisesRegex(ValueError, "version 1"):
                Results.load(file)

    def test_a_failed_case_leaves_only_the_earlier_ones(self) -> None:
        results = Results(samples={"done": {"8": [1]}})
        with self.assertRaises(job.JobError), results.all_or_nothing():
            results.add("half done", {"8": 2})
            raise job.JobError
        self.assertEqual(results.samples, {"done": {"8": [1]}})

    def test_runs_of_one_machine_share_a_section(self) -> None:
        runs = [
            Results({"Processor": processor, "GPU": "none", "Rounds": rounds})
            for processor, rounds in (("small", "5"), ("large", "5"), ("small", "3"))
        ]
        text = report.markdown(report.by_machine(runs))
        self.assertEqual(text.count("### "), 2)
        self.assertIn("- Rounds: 5, then 3", text)

    def test_only_the_marked_part_of_a_page_is_replaced(self) -> None:
        page = f"intro\n{report.START}\n\nold\n\n{report.END}\nnotes\n"
        self.assertEqual(report.replace_results(page, "new"), page.replace("old", "new"))
        with self.assertRaisesRegex(ValueError, "expected a line"):
            report.replace_results("a page without marks", "new")
