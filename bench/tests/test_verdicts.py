"""Ratios and verdicts, from made-up times whose answers are known."""

import unittest
from collections.abc import Iterable

from runner import cases, claims, gpu, gpu_init, score, sizes, speed
from runner.results import Results
from runner.score import Target, Verdict
from runner.series import Series
from runner.sizes import KB, MB
from runner.table import Table


def measured(times: dict[Series, dict[int, list[float]]]) -> Results:
    return Results(
        samples={
            str(series): {str(size): rounds for size, rounds in by_size.items()}
            for series, by_size in times.items()
        }
    )


def verdicts(tables: Iterable[Table | None]) -> list[list[str]]:
    return [verdict.cells() for table in tables if table for verdict in table.verdicts]


class ArithmeticTest(unittest.TestCase):
    def test_a_ratio_is_the_median_of_ratios_not_a_ratio_of_medians(self) -> None:
        self.assertEqual(score.ratio([2, 20, 3], [1, 10, 30]), 2)

    def test_the_rival_has_the_lowest_median_not_the_luckiest_round(self) -> None:
        self.assertEqual(score.speedup([1, 1, 1], [[0.1, 9, 9], [3, 3, 30]]), 3)

    def test_verdicts_at_the_limit(self) -> None:
        for value, target, expected in [
            (1.25, Target("at least", 1.25), "met"),
            (1.2499, Target("at least", 1.25), "MISSED"),
            (1.3, Target("at most", 1.3), "met"),
            (1.3001, Target("at most", 1.3), "MISSED"),
            (31.9, Target("under", 32), "met"),
            (32, Target("under", 32), "MISSED"),
            (7, None, ""),
        ]:
            with self.subTest(value=value, target=target):
                self.assertEqual(Verdict("", value, "x", target).cells()[-1], expected)

    def test_digits(self) -> None:
        self.assertEqual(
            [score.digits(value) for value in (0, 0.1234, 1.234, 12.34, 123456.7)],
            ["0", "0.123", "1.23", "12.3", "123,457"],
        )

    def test_sizes(self) -> None:
        self.assertEqual(
            [sizes.parse(text) for text in ("8", "32k", "16MB")], [8, 32 * KB, 16 * MB]
        )
        for text in ("", "0", "-8", "12", "1.5M", "1G", "2048M"):
            with self.subTest(text), self.assertRaisesRegex(ValueError, "is not a size"):
                sizes.parse(text)


class CasesTest(unittest.TestCase):
    def test_the_rival_is_chosen_at_each_size_and_gloo_is_none(self) -> None:
        ours, open_mpi, mpich, gloo = speed.PLAIN.series
        results = measured(
            {
                ours: {8: [1], MB: [100]},
                open_mpi: {8: [8], MB: [500]},
                mpich: {8: [9], MB: [50]},
                gloo: {8: [0.1], MB: [0.1]},
            }
        )
        self.assertEqual(
            verdicts(cases.tables(results)),
            [
                ["mean speed-up, 8 B to 1 MB", "2.00x", "at least 1.25x", "met"],
                ["lowest, at 1 MB", "0.500x", "at least 0.9x", "MISSED"],
            ],
        )

    def test_allocate_is_judged_from_32_kb(self) -> None:
        ours, open_mpi, *_ = speed.ALLOCATE.series
        results = measured({ours: {KB: [10], 32 * KB: [1]}, open_mpi: {KB: [1], 32 * KB: [3]}})
        self.assertEqual([row[1] for row in verdicts(cases.tables(results))], ["3.00x", "3.00x"])

    def test_without_a_rival_there_are_times_but_no_verdict(self) -> None:
        [table] = cases.tables(measured({speed.PLAIN.ours: {8: [0.25]}}))
        self.assertEqual(table.rows, [["µs a call", "8 B"], ["jccl plain", "0.250"]])
        self.assertEqual(table.verdicts, [])

    def test_a_target_is_not_met_while_a_rival_is_unmeasured(self) -> None:
        ours, open_mpi, *_ = speed.PLAIN.series
        results = measured({ours: {8: [1], MB: [2]}, open_mpi: {8: [8], MB: [1]}})
        self.assertEqual(
            [row[-1] for row in verdicts(cases.tables(results))],
            ["unknown without MPICH", "MISSED"],
        )

    def test_a_later_run_replaces_only_its_own_cases(self) -> None:
        plain, rival, *_ = speed.PLAIN.series
        allocate = speed.ALLOCATE.ours
        first = measured({plain: {MB: [4]}, allocate: {MB: [2]}, rival: {MB: [8]}})
        second = measured({plain: {MB: [1, 1]}, rival: {MB: [3, 3]}})
        without_rival = measured({plain: {MB: [9]}})
        self.assertEqual(
            [table.rows[-1] for table in cases.tables(first, second, without_rival)],
            [["speed-up", "3.00x"], ["speed-up", "4.00x"]],
        )

    def test_arrays_are_judged_at_their_worst_size(self) -> None:
        arrays, plain = speed.ARRAY.series
        results = measured({arrays: {8: [1], KB: [3]}, plain: {8: [2], KB: [2]}})
        self.assertEqual(
            verdicts(speed.array_tables(results)),
            [["highest time ratio, at 1 KB", "1.50x", "at most 1.3x", "MISSED"]],
        )

    def test_gpu_floor_and_joint_mean(self) -> None:
        times: dict[Series, dict[int, list[float]]] = {}
        by_stream = gpu.ALL_REDUCE["bfloat16"]
        for comparison, rival in zip(by_stream["exposed stream"], (500, 1000, 2000), strict=True):
            for series, time in zip(comparison.series, (500, 9999, rival, 200), strict=True):
                times[series] = {256 * MB: [time]}
        rows = [
            row[1:] for row in verdicts(gpu.all_reduce_tables(by_stream, measured(times))) if row[2]
        ]
        self.assertEqual(
            [row[:2] for row in rows],
            [["1.00x", "at least 1.5x"], ["80.0%", "at least 85%"], ["2.00x", "at least 2x"]],
        )

    def test_a_gpu_collective_is_judged_over_all_numbers_of_threads(self) -> None:
        case, times = gpu.OTHERS[0], {}
        outcomes = []
        for ranks, fastest in ((2, 16), (4, 1), (8, 0.5)):
            comparison = case.comparison("exposed stream", ranks)
            for series, time in zip(comparison.series, (1, 99, fastest), strict=True):
                times[series] = {KB: [time]}
            outcomes.append(verdicts(case.tables(measured(times))))
        self.assertEqual([row[3] for row in outcomes[1]], ["unknown without 8 threads"] * 2)
        self.assertEqual(
            outcomes[2],
            [
                ["exposed stream, mean", "2.00x", "at least 1.5x", "met"],
                ["exposed stream, lowest, at 1 KB on 8 threads", "0.500x", "at least 1x", "MISSED"],
            ],
        )

    def test_init_is_held_to_nccls_time_and_memory(self) -> None:
        results = Results()
        results.add(gpu_init.OURS, {"init": 100, "result": 600, "memory": 128})
        results.add(gpu_init.THEIRS, {"init": 400, "result": 500, "memory": 256})
        self.assertEqual(
            [(row[1], row[3]) for row in verdicts(gpu_init.tables(results))],
            [("128 MB", "MISSED"), ("0.500x", "met"), ("0.250x", "met"), ("1.20x", "MISSED")],
        )

    def test_the_joint_mean_needs_all_four_collectives(self) -> None:
        times: dict[Series, dict[int, list[float]]] = {}
        for comparison, rival in zip(speed.OTHERS["plain"], (1, 1, 1, 16), strict=True):
            self.assertEqual(verdicts(speed.others_means(measured(times))), [])
            times |= {comparison.ours: {8: [1]}, comparison.rivals[0]: {8: [rival]}}
        self.assertEqual(
            verdicts(speed.others_means(measured(times))),
            [["mean speed-up", "2.00x", "at least 1x", "unknown without MPICH"]],
        )

    def test_excepted_types_do_not_count(self) -> None:
        slow = {("float8_e4m3", "sum"): 9, ("uint64", "prod"): 8, ("int64", "max"): 2.5}
        results = Results()
        for type_ in claims.TYPES:
            for op in ("reference", *claims.OPS):
                results.add(f"types, plain, {type_}, {op}", {str(MB): slow.get((type_, op), 1)})
        [[what, *cells]] = verdicts(claims.types_tables(results))
        self.assertTrue(what.endswith("int64 max"))
        self.assertEqual(cells, ["0.400x", "at least 0.5x", "MISSED"])
