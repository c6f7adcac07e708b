package io.jccl.schedule;

/**
 * How a call is run. It is cut into segments, which take turns on the channels. A channel has its
 * own links, and runs a whole schedule for one segment at a time.
 *
 * @param segmentBytes the most that all blocks of a segment hold together
 */
public record Plan(Algorithm algorithm, int channels, long segmentBytes) {}
