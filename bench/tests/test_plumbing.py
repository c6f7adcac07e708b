"""Jobs, result files and the page."""

import os
import unittest
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import report
from runner import claims, gpu, jccl, job, page, speed
from runner.comparison import Comparison
from runner.machine import ROOT
from runner.results import Results
from runner.series import Series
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


class SessionTest(unittest.TestCase):
    def test_on_a_gpu_a_series_that_fails_is_dropped_and_the_others_go_on(self) -> None:
        ours, rival = gpu.RING.comparisons[0].series
        jccl_timer = Mock(version="1", gpu_jobs=ExitStack(), time=Mock(return_value={"8": 1}))
        nccl_timer = Mock(version="2", time=Mock(side_effect=[{"8": 2}, job.JobError("it hung")]))
        session = Session(jccl_timer, {"NCCL": nccl_timer}, Results(), 3, (8,))
        with patch("runner.machine.gpu", return_value="a GPU"):
            session.alternate([ours, rival])
        self.assertEqual(session.results.samples, {str(ours): {"8": [1, 1, 1]}})
        self.assertEqual(session.results.skipped, {str(rival): "it hung"})
        self.assertEqual(session.failed, {rival})

    def test_gpu_timers_last_for_one_layout_and_setting(self) -> None:
        events: list[str] = []
        timer = Mock(version="1", gpu_jobs=ExitStack())

        def time(series: Series, _: object) -> job.Answer:
            events.append(f"{series.collective} {series.layout.ranks}")
            timer.gpu_jobs.callback(events.append, "end")
            return {"8": 1}

        timer.time = time
        wanted = [
            series
            for case in (gpu.OTHERS[0], gpu.RING, gpu.OTHERS[1])
            for ranks in (2, 8)
            for series in case.comparison("exposed stream", ranks).series
        ]
        with patch("runner.machine.gpu", return_value="a GPU"):
            Session(timer, {}, Results(), 1, (8,), alone=True).alternate(wanted)
        self.assertEqual(
            ", ".join(events),
            "broadcast 2, all_gather 2, end, end, broadcast 8, all_gather 8, end, end, "
            "all_reduce 2, end, all_reduce 8, end",
        )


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
        text = page.markdown(report.by_machine(runs))
        self.assertEqual(text.count("### "), 2)
        self.assertIn("- Rounds: 5, then 3", text)

    def test_only_the_marked_part_of_a_page_is_replaced(self) -> None:
        text = f"intro\n{page.START}\n\nold\n\n{page.END}\nnotes\n"
        self.assertEqual(page.replace_results(text, "new"), text.replace("old", "new"))
        with self.assertRaisesRegex(ValueError, "expected a line"):
            page.replace_results("a page without marks", "new")

    def test_the_manuals_results_are_read_back_whole(self) -> None:
        text = (ROOT / "docs/performance.md").read_text()
        self.assertEqual(page.replace_results(text, page.markdown(page.read(text))), text)

    def test_a_run_renews_its_own_tables_and_keeps_the_rest(self) -> None:
        def run(processor: str, comparisons: list[Comparison], rival: float) -> Results:
            results = Results({"Processor": processor, "GPU": "none"})
            for comparison in comparisons:
                results.add(str(comparison.ours), {"8": 1})
                results.add(str(comparison.rivals[0]), {"8": rival})
            return results

        both = [speed.CROWDED, speed.EIGHT]
        with TemporaryDirectory() as folder:
            file = Path(folder, "page.md")
            file.write_text(f"{page.START}\n{page.END}\n")
            report.renew(file, report.by_machine([run("a", both, 1), run("b", both, 2)]))
            report.renew(file, report.by_machine([run("a", [speed.EIGHT], 3)]))
            machines = page.read(file.read_text())
        self.assertEqual(
            [m.speedups(str(c.ours), ["Open MPI"]) for m in machines.values() for c in both],
            [{8: 1}, {8: 3}, {8: 2}, {8: 2}],
        )
        self.assertNotIn("MISSED", machines["a"].summary())
        self.assertEqual(machines["a"].speedups(str(speed.EIGHT.ours), ["MPICH"]), {})
