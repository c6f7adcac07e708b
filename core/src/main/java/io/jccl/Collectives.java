package io.jccl;

import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The calls that move data. Below, <i>n</i> is the number of ranks, and a <i>part</i> is one of the
 * <i>n</i> equal slices of a buffer, in rank order.
 *
 * <p>All ranks make the same collectives in the same order, with the same type, length, operation
 * and root; otherwise each gets a {@link MismatchException}. The two buffers of a call either lie
 * apart or are <i>in place</i>, as each method defines it. A buffer that this rank does not use in
 * a call may be null.
 *
 * <p>A call with a wrong argument throws {@link IllegalArgumentException} and is not made, so no
 * data is touched. It keeps its place in the order, though. If all ranks refuse their calls alike,
 * with no transfer half made, the communicator stays usable. Otherwise it fails, even if the call
 * is repeated: the peers cannot tell that from a call that was skipped.
 */
public interface Collectives {
  /**
   * Gives every rank the reduction of all ranks' elements.
   *
   * @param send this rank's elements
   * @param recv as long as {@code send}; in place if it is the same memory
   * @param op how elements are combined
   */
  void allReduce(Buffer send, Buffer recv, ReduceOp op);

  /**
   * Gives one rank the reduction of all ranks' elements.
   *
   * @param send this rank's elements
   * @param recv on the root, as long as {@code send}; in place if it is the same memory
   * @param op how elements are combined
   * @param root the rank that gets the result
   */
  void reduce(Buffer send, @Nullable Buffer recv, ReduceOp op, int root);

  /**
   * Reduces all ranks' elements and gives each rank its part of the result.
   *
   * @param send <i>n</i> times as long as {@code recv}
   * @param recv in place if it is this rank's part of {@code send}
   * @param op how elements are combined
   */
  void reduceScatter(Buffer send, Buffer recv, ReduceOp op);

  /**
   * Copies one rank's elements to every rank.
   *
   * @param send on the root, the elements
   * @param recv as long as {@code send}; in place if it is the same memory
   * @param root the rank that has the elements
   */
  void broadcast(@Nullable Buffer send, Buffer recv, int root);

  /**
   * Gives every rank all ranks' elements, joined in rank order.
   *
   * @param send in place if it is this rank's part of {@code recv}
   * @param recv <i>n</i> times as long as {@code send}
   */
  void allGather(Buffer send, Buffer recv);

  /**
   * Copies part <i>j</i> of rank <i>i</i>'s {@code send} to part <i>i</i> of rank <i>j</i>'s {@code
   * recv}. Never in place.
   *
   * @param send a multiple of <i>n</i> long
   * @param recv as long as {@code send}
   */
  void allToAll(Buffer send, Buffer recv);

  /**
   * Copies buffer <i>j</i> of rank <i>i</i>'s {@code send} to buffer <i>i</i> of rank <i>j</i>'s
   * {@code recv}. Those two have the same length, which may differ for each pair. Never in place.
   *
   * @param send one buffer for each rank, all of one type
   * @param recv one buffer for each rank, of that type
   */
  void allToAll(List<Buffer> send, List<Buffer> recv);

  /**
   * Gives one rank all ranks' elements, joined in rank order.
   *
   * @param send in place if it is the root's part of {@code recv}
   * @param recv on the root, <i>n</i> times as long as {@code send}
   * @param root the rank that gets the elements
   */
  void gather(Buffer send, @Nullable Buffer recv, int root);

  /**
   * Gives each rank its part of one rank's elements.
   *
   * @param send on the root, <i>n</i> times as long as {@code recv}
   * @param recv in place if it is the root's part of {@code send}
   * @param root the rank that has the elements
   */
  void scatter(@Nullable Buffer send, Buffer recv, int root);

  /** Waits until every rank has made this call. */
  void barrier();

  /**
   * Sends elements to one rank. Transfers to a rank arrive in order. A send may wait for its
   * receive, so ranks that exchange data put both calls in a {@link #group}.
   *
   * @param data the elements
   * @param peer the rank that receives them
   */
  void send(Buffer data, int peer);

  /**
   * Receives the next transfer from one rank.
   *
   * @param data of the same type and length as what is sent
   * @param peer the rank that sends
   */
  void recv(Buffer data, int peer);

  /**
   * Makes several calls that progress together: collectives in their order, and transfers beside
   * them and beside each other.
   *
   * <p>{@code calls} runs once, at once, on this thread, and only records; if it throws, nothing
   * starts. Using the communicator inside it, or its argument afterwards, is an {@link
   * IllegalStateException}.
   *
   * @param calls makes the calls on its argument
   */
  void group(Consumer<Collectives> calls);

  /**
   * A view of these calls that has its own time-out in place of {@code JCCL_TIMEOUT}. Ranks need
   * not agree on it. Running out of it fails the communicator, as any time-out does.
   *
   * {@snippet :
   * comm.withTimeout(Duration.ofHours(2)).barrier(); // rank 0 writes a checkpoint
   * comm.submit(calls -> calls.withTimeout(Duration.ofSeconds(5)).recv(reply, server));
   * }
   *
   * @param timeout how long a call may wait while nothing moves; positive
   * @return the calls
   */
  Collectives withTimeout(Duration timeout);

  /**
   * A view of these calls that waits with no limit and no warning, as a server does for its next
   * request. A peer's death, a mismatch and {@link Communicator#abort} still end the wait.
   *
   * @return the calls
   */
  Collectives withoutTimeout();
}
