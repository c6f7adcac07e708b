package io.jccl.cli.results;

/**
 * A rank in a benchmark's device list.
 *
 * @param group the rank's group if the ranks were split into groups that ran concurrently;
 *     otherwise 0
 * @param pid 0 for the oldest versions of nccl-tests, which do not print it
 * @param bus such as {@code 0x35} or {@code 0000:35:00}; jccl prints {@code cuda} or {@code cpu}
 */
public record ListedRank(
    int rank, int group, long pid, String host, int device, String bus, String model) {}
