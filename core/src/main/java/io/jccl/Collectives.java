package io.jccl;

import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The collective and point-to-point calls. Below, <i>n</i> is the number of ranks, and a
 * <i>part</i> is one of the <i>n</i> equal slices of a buffer, in rank order. A <i>transfer</i> is
 * a {@link #send} together with its matching {@link #recv}.
 *
 * <p>All ranks must make the same collectives in the same order, with the same type, length,
 * operation and root. Otherwise every rank gets a {@link MismatchException}. The two buffers of a
 * call must not overlap, unless the call is <i>in place</i> as its method defines that. A buffer
 * that this rank does not use in a call may be null.
 *
 * <p>A call with an invalid argument is <i>refused</i>: it throws {@link IllegalArgumentException}
 * and touches no data, but it still uses up its sequence number. If all ranks have the same calls
 * refused, and no transfer is left with only one of its two ends, the communicator stays usable.
 * Otherwise the communicator fails, even if the call is repeated, because the peers cannot tell a
 * repeated call from a skipped one.
 */
public interface Collectives {
  /**
   * Reduces the elements of all ranks, and gives every rank the result.
   *
   * @param send this rank's input
   * @param recv receives the result, and is as long as {@code send}. The call is in place if both
   *     are the same memory.
   * @param op the reduction operation
   */
  void allReduce(Buffer send, Buffer recv, ReduceOp op);

  /**
   * Reduces the elements of all ranks, and gives the root the result.
   *
   * @param send this rank's input
   * @param recv on the root, receives the result, and is as long as {@code send}. The call is in
   *     place if both are the same memory.
   * @param op the reduction operation
   * @param root the rank that gets the result
   */
  void reduce(Buffer send, @Nullable Buffer recv, ReduceOp op, int root);

  /**
   * Reduces the elements of all ranks, and gives rank <i>i</i> part <i>i</i> of the result.
   *
   * @param send this rank's input, <i>n</i> times as long as {@code recv}
   * @param recv receives this rank's part of the result. The call is in place if this is the rank's
   *     own part of {@code send}.
   * @param op the reduction operation
   */
  void reduceScatter(Buffer send, Buffer recv, ReduceOp op);

  /**
   * Copies the root's elements to every rank.
   *
   * @param send on the root, the elements to broadcast
   * @param recv receives the elements, and is as long as {@code send}. The call is in place if both
   *     are the same memory.
   * @param root the rank that has the elements
   */
  void broadcast(@Nullable Buffer send, Buffer recv, int root);

  /**
   * Concatenates the elements of all ranks in rank order, and gives every rank the result.
   *
   * @param send this rank's input. The call is in place if this is the rank's own part of {@code
   *     recv}.
   * @param recv receives the result, and is <i>n</i> times as long as {@code send}
   */
  void allGather(Buffer send, Buffer recv);

  /**
   * Copies part <i>j</i> of rank <i>i</i>'s {@code send} to part <i>i</i> of rank <i>j</i>'s {@code
   * recv}. The call cannot be in place.
   *
   * @param send this rank's input, whose length is a multiple of <i>n</i>
   * @param recv receives one part from each rank, and is as long as {@code send}
   */
  void allToAll(Buffer send, Buffer recv);

  /**
   * Copies buffer <i>j</i> of rank <i>i</i>'s {@code send} to buffer <i>i</i> of rank <i>j</i>'s
   * {@code recv}, like {@code MPI_Alltoallv}. Those two buffers must have the same length, but the
   * length may differ for each pair of ranks. The call cannot be in place.
   *
   * @param send one buffer for each rank, all of one type
   * @param recv one buffer for each rank, of the same type as {@code send}
   */
  void allToAll(List<Buffer> send, List<Buffer> recv);

  /**
   * Concatenates the elements of all ranks in rank order, and gives the root the result.
   *
   * @param send this rank's input. On the root, the call is in place if this is the root's own part
   *     of {@code recv}.
   * @param recv on the root, receives the result, and is <i>n</i> times as long as {@code send}
   * @param root the rank that gets the result
   */
  void gather(Buffer send, @Nullable Buffer recv, int root);

  /**
   * Gives rank <i>i</i> part <i>i</i> of the root's elements.
   *
   * @param send on the root, the elements to scatter, <i>n</i> times as long as {@code recv}
   * @param recv receives this rank's part. On the root, the call is in place if this is the root's
   *     own part of {@code send}.
   * @param root the rank that has the elements
   */
  void scatter(@Nullable Buffer send, Buffer recv, int root);

  /** Waits until every rank has made this call. */
  void barrier();

  /**
   * Sends elements to one rank. Sends to the same rank arrive in order. A send may block until the
   * peer receives it, so two ranks that exchange data should each put their send and their receive
   * in one {@link #group}.
   *
   * @param data the elements to send
   * @param peer the rank that receives them
   */
  void send(Buffer data, int peer);

  /**
   * Receives the next send from one rank.
   *
   * @param data receives the elements, and has the same type and length as the sender's buffer
   * @param peer the rank that sends them
   */
  void recv(Buffer data, int peer);

  /**
   * Makes several calls that progress together, like the calls between {@code ncclGroupStart} and
   * {@code ncclGroupEnd}. The collectives run in order. Sends and receives run concurrently with
   * the collectives and with each other.
   *
   * <p>The function runs once, immediately, on this thread. It only records the calls, and if it
   * throws, none of them starts. Using the communicator itself inside the function, or using the
   * function's argument after it has returned, throws {@link IllegalStateException}.
   *
   * @param calls a function that makes the calls on its argument
   */
  void group(Consumer<Collectives> calls);

  /**
   * Returns a view whose calls use the given time-out instead of {@code JCCL_TIMEOUT}. Ranks may
   * use different time-outs for the same call. Like any time-out, this one fails the communicator
   * when it expires.
   *
   * {@snippet :
   * comm.withTimeout(Duration.ofHours(2)).barrier(); // rank 0 writes a checkpoint
   * comm.submit(calls -> calls.withTimeout(Duration.ofSeconds(5)).recv(reply, server));
   * }
   *
   * @param timeout how long a call may wait without making progress; must be positive
   * @return a view with that time-out
   */
  Collectives withTimeout(Duration timeout);

  /**
   * Returns a view whose calls wait with no time-out and no warning, as a server needs for its next
   * request. The death of a peer, a mismatch or {@link Communicator#abort} still ends the wait.
   *
   * @return a view with no time-out
   */
  Collectives withoutTimeout();
}
