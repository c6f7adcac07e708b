package io.jccl.cli.results;

/**
 * A rank in a benchmark's list of devices.
 *
 * @param group other than 0 if the ranks were split into groups that ran side by side
 * @param pid 0 in the oldest versions
 * @param bus as in {@code 0x35} or {@code 0000:35:00}; jccl prints {@code cuda} or {@code cpu}
 */
public record ListedRank(
    int rank, int group, long pid, String host, int device, String bus, String model) {}
