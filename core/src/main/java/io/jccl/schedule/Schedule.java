package io.jccl.schedule;

import java.util.List;

/**
 * One rank's part in an algorithm, as data. A step starts when all moves of the previous step have
 * ended. A send ends when its link has taken the last byte, which may require the receiver to read.
 *
 * <p>In every schedule, each rank's completion depends on a chain of messages from every other
 * rank. Since each message carries its sender's signature, a call only succeeds if all ranks made
 * the same call.
 *
 * @param blocks how many blocks the data is cut into; one per rank if the collective has a part for
 *     each rank
 */
public record Schedule(int blocks, List<List<Move>> steps) {}
