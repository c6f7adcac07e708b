package io.jccl;

import java.time.Duration;

/**
 * Statistics on one rank's calls since it joined a communicator. Subtract two snapshots to get the
 * figures for the time between them.
 *
 * @param calls the number of calls made. Each call in a group counts.
 * @param bytes the total size of those calls. A call's size is that of this rank's longer buffer,
 *     or longer list of buffers.
 * @param time how long blocking or submitted calls were in progress. Calls on a stream are not
 *     timed. Until the counters are first read, a call of less than 64 KB is only timed from the
 *     moment it begins to wait.
 * @param waiting the part of {@code time} in which no call made progress, because it was waiting
 *     for a peer, the network or the GPU. The first microseconds of each wait are not counted.
 */
public record Counters(long calls, long bytes, Duration time, Duration waiting) {}
