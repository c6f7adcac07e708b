"""The verdicts of the network's cases, from made-up figures whose answers are known."""

import unittest

from runner import network, scale, simulator
from runner.results import Results
from runner.sizes import KB, MB

from .test_verdicts import measured, verdicts


class NetworkTest(unittest.TestCase):
    def test_tcp_has_a_mean_over_all_sizes_and_a_floor_from_16_mb(self) -> None:
        ours, open_mpi, gloo = network.TCP.series
        results = measured(
            {
                ours: {8: [2], 16 * MB: [1]},
                open_mpi: {8: [1], 16 * MB: [9]},
                gloo: {8: [9], 16 * MB: [8]},
            }
        )
        self.assertEqual(
            verdicts([network.TCP.table(results)]),
            [
                ["mean speed-up, 8 B to 16 MB", "2.00x", "at least 1x", "met"],
                ["lowest from 16 MB, at 16 MB", "8.00x", "at least 1.5x", "met"],
            ],
        )

    def test_four_hosts_move_one_and_a_half_messages_over_each_link(self) -> None:
        plain, stream, compressed = network.SHAPED_SERIES
        results = measured(
            {
                plain: {8: [1], 64 * MB: [600]},
                stream: {8: [1], 64 * MB: [400]},
                compressed: {64 * MB: [400]},
            }
        )
        self.assertEqual(
            [row[1:] for row in verdicts(network.shaped_tables(results))],
            [["100%", "at least 90%", "met"], ["1.50x", "at least 1.8x", "MISSED"]],
        )

    def test_the_choice_is_held_to_the_best_algorithm_of_each_size(self) -> None:
        tuned, ring, *others = network.CHOICE.series
        times = {other: {8: [10.0], MB: [900.0]} for other in others}
        results = measured({tuned: {8: [12], MB: [100]}, ring: {8: [90], MB: [100]}, **times})
        self.assertEqual(
            verdicts(network.choice_tables(results)),
            [["highest time ratio, at 8 B", "1.20x", "at most 1.1x", "MISSED"]],
        )

    def test_a_prediction_may_be_neither_too_high_nor_too_low(self) -> None:
        results = measured({network.SHAPED: {KB: [100], MB: [100], 16 * MB: [100]}})
        results.add("predicted", {str(KB): 125, str(MB): 85, str(16 * MB): 110})
        self.assertEqual(
            [(row[1], row[3]) for row in verdicts(simulator.tables(results))],
            [("15.0%", "met"), ("25.0%", "MISSED")],
        )

    def test_bytes_are_judged_at_the_worst_size(self) -> None:
        results = Results()
        results.add("bytes, 2 hosts of 1", {str(KB): 100, str(MB): 1000})
        results.add("bytes, 2 hosts of 2", {str(KB): 106, str(MB): 1000})
        [[_, *cells]] = verdicts(scale.bytes_tables(results))
        self.assertEqual(cells, ["1.06x", "at most 1.05x", "MISSED"])

    def test_a_rank_zero_that_talks_to_everyone_shows(self) -> None:
        results = Results()
        for size in scale.RANK_COUNTS:
            usual = {"init": 1, "all_reduce": 1, "sockets": 5, "memory": size.bit_length() - 1}
            results.add(f"many, {size}, the others", usual)
            results.add(f"many, {size}, rank 0", {**usual, "sockets": size})
        self.assertEqual(
            [(row[1], row[3]) for row in verdicts(scale.many_tables(results))],
            [("16.0x", "MISSED"), ("2.00x", "met")],
        )
