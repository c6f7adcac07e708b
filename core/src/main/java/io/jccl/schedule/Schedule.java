package io.jccl.schedule;

import java.util.List;

/**
 * One rank's part in an algorithm, as data. A step starts when all moves of the one before have
 * ended, and a send ends when its link has taken the last byte, which may need the receiver to
 * read.
 *
 * <p>In every schedule, each rank's end depends on a chain of messages from every other rank. Since
 * each message carries its sender's signature, a call only succeeds if all ranks made the same one.
 *
 * @param blocks into how many the data is cut: one a rank where the collective has parts
 */
public record Schedule(int blocks, List<List<Move>> steps) {}
