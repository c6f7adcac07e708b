package io.jccl;

import java.time.Duration;

/**
 * What a rank has done on one communicator since it joined. Subtract two readings to learn what
 * happened between them.
 *
 * @param calls how many calls it has made; each call of a group counts
 * @param bytes the sum over those calls of this rank's longer buffer, or list of buffers
 * @param time how long it had calls under way, blocking or submitted, but not on a stream. Until
 *     the first reading, a call of less than 64 KB is only timed from when it begins to wait.
 * @param waiting the part of that time in which nothing moved, for want of a peer, the network or
 *     the GPU. The first microseconds of a wait are left out.
 */
public record Counters(long calls, long bytes, Duration time, Duration waiting) {}
