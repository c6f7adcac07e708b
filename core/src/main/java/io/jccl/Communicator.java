package io.jccl;

import io.jccl.communicator.CommunicatorFactory;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One rank's handle on a group of ranks that communicate, like an {@code ncclComm_t}.
 *
 * {@snippet :
 * try (Communicator comm = Communicator.fromEnvironment()) {
 *   Buffer gradients = Buffer.of(new float[1_000_000]);
 *   comm.allReduce(gradients, gradients, ReduceOp.AVG);
 * }
 * }
 *
 * <p>On a communicator, the calls of {@link Collectives} block until they are done. {@link #submit}
 * and {@link #on} make the same calls without blocking. Collectives take effect in the order in
 * which they were made, whether or not they block. Only one thread at a time may use a
 * communicator; a second thread gets an {@link IllegalStateException}.
 *
 * <p>A call stops waiting when a peer dies, fails or leaves, when {@link #abort} is called, when
 * the thread is interrupted, or when the time-out expires. The communicator has then failed: the
 * call throws a {@link JcclException}, and so does every later call. The output of the failed call
 * is undefined, and the call may have succeeded on other ranks. All buffers stay readable.
 */
public interface Communicator extends Collectives, AutoCloseable {
  /**
   * Joins the ranks that {@code jccl run}, {@code mpirun}, {@code mpiexec}, {@code srun} or {@code
   * torchrun} started. Without a launcher, this process is the only rank. In a process that was
   * started to replace a rank, this method waits until the survivors {@linkplain #admitReplacements
   * admit} the process.
   *
   * @return this process's communicator
   */
  static Communicator fromEnvironment() {
    return fromEnvironment(Config.builder().build());
  }

  /**
   * Like {@link #fromEnvironment()}, with a configuration.
   *
   * @param config this rank's configuration
   * @return this process's communicator
   */
  static Communicator fromEnvironment(Config config) {
    return CommunicatorFactory.fromEnvironment(config);
  }

  /**
   * Creates one rank of a communicator, like {@code ncclCommInitRank}. Waits until all threads or
   * processes that hold the same id have joined.
   *
   * @param size the number of ranks
   * @param id an id that one rank created and passed to the others
   * @param rank this rank's number, from 0 to {@code size - 1}
   * @return this rank's communicator
   */
  static Communicator initRank(int size, UniqueId id, int rank) {
    return initRank(size, id, rank, Config.builder().build());
  }

  /**
   * Like {@link #initRank(int, UniqueId, int)}, with a configuration.
   *
   * @param size the number of ranks
   * @param id an id that one rank created and passed to the others
   * @param rank this rank's number, from 0 to {@code size - 1}
   * @param config this rank's configuration
   * @return this rank's communicator
   */
  static Communicator initRank(int size, UniqueId id, int rank, Config config) {
    return CommunicatorFactory.initRank(size, id, rank, config);
  }

  /**
   * Creates all ranks of a communicator in this process, like {@code ncclCommInitAll}. Give each
   * rank its own thread, or make the calls of all ranks from one thread with {@link #submit} or
   * {@link #on}.
   *
   * @param size the number of ranks
   * @return one communicator for each rank, in rank order
   */
  static List<Communicator> initAll(int size) {
    return initAll(size, Config.builder().build());
  }

  /**
   * Like {@link #initAll(int)}, with one configuration for all ranks.
   *
   * @param size the number of ranks
   * @param config the configuration of every rank
   * @return one communicator for each rank, in rank order
   */
  static List<Communicator> initAll(int size, Config config) {
    return CommunicatorFactory.initAll(size, config);
  }

  /**
   * Like {@link #initAll(int)}, with a configuration for each rank.
   *
   * @param ranks the configurations, in rank order. Either all of them have a device, or none has.
   * @return one communicator for each rank, in rank order
   */
  static List<Communicator> initAll(List<Config> ranks) {
    return CommunicatorFactory.initAll(ranks);
  }

  /** {@return this rank's number, from 0 to {@code size() - 1}} */
  int rank();

  /** {@return the number of ranks} */
  int size();

  /**
   * Allocates zeroed memory that peers can read zero-copy, without a staging buffer. The memory is
   * on the GPU if the communicator has a device. All ranks allocate in the same order, but each may
   * pass a different count.
   *
   * @param type the type of the elements
   * @param count the number of elements
   * @return a buffer that stays valid until it or this communicator is closed
   */
  Buffer allocate(DataType type, long count);

  /**
   * Broadcasts a byte array whose length only the root knows.
   *
   * @param data on the root, the bytes to broadcast; ignored on other ranks
   * @param root the rank that has the bytes
   * @return a copy of the root's bytes
   */
  byte[] broadcastBytes(byte @Nullable [] data, int root);

  /**
   * Gives every rank the byte arrays of all ranks. Their lengths may differ.
   *
   * @param data this rank's bytes
   * @return a copy of each rank's bytes, in rank order
   */
  List<byte[]> allGatherBytes(byte[] data);

  /**
   * Starts a {@linkplain #group group} of calls, which a background thread completes. This method
   * never waits for a peer. Segments of a confined arena are refused, because the background thread
   * could not access them.
   *
   * @param calls a function that makes the calls on its argument
   * @return a handle with which to wait for the calls
   */
  Work submit(Consumer<Collectives> calls);

  /**
   * Returns a view that enqueues calls on a CUDA stream, as NCCL does. The calls take GPU buffers,
   * and return without waiting for a peer. If the stream is capturing a CUDA graph, the calls
   * become part of the graph.
   *
   * <p>If an enqueued call fails, later work on the stream is held back until the program has
   * received the exception or has called {@link #abort}. If neither happens within 30 seconds, CUDA
   * fails with an error.
   *
   * @param stream a stream of this communicator's device
   * @return a view that enqueues on that stream
   */
  Collectives on(CudaStream stream);

  /**
   * Checks for a failure without making a call, like {@code ncclCommGetAsyncError}. Any thread may
   * call this method.
   *
   * @throws JcclException if this communicator has failed, including in submitted or enqueued work,
   *     or if a peer is known to have died or failed
   */
  void check();

  /**
   * Returns statistics on this rank's calls so far. Any thread may call this method at any time,
   * even after {@link #close}.
   *
   * @return a snapshot of the counters
   */
  Counters counters();

  /**
   * Divides the ranks into new communicators, one for each color, like {@code ncclCommSplit}. Every
   * rank must call this method. The new communicator has this one's configuration, and this one
   * stays open.
   *
   * @param color selects the communicator to join; negative to join none
   * @param key orders the ranks of one color. Ranks with equal keys keep their present order.
   * @return the new communicator, or null for a negative color
   */
  @Nullable Communicator split(int color, int key);

  /**
   * Creates a communicator of the surviving ranks, in their old order. Every rank that is still
   * able to must call this method, usually after a failure, and all of them get the same members.
   *
   * <p>A rank that has died, has closed or cannot be reached is left out within seconds. A rank
   * that does not call this method is left out after one second if a time-out has already named it,
   * and otherwise when the time-out expires. A rank that dies at the last moment can still be a
   * member. The next call then fails, and the survivors shrink again.
   *
   * {@snippet :
   * try (Communicator failed = comm) {
   *   comm = failed.shrink();
   * }
   * }
   *
   * <p>This communicator stays open. The buffers that it allocated now belong to the new one.
   *
   * @return the new communicator
   * @throws JcclException if the other ranks continued without this one, if the ranks that called
   *     this method are not a majority of those that may still be alive, or if an abort or an
   *     interrupt ends the wait. This rank can then never rejoin the others.
   */
  Communicator shrink();

  /**
   * Creates a larger communicator. The ranks of this communicator all call this method, and keep
   * their numbers. The joining ranks call {@link #initRank} with the same size and id. The method
   * succeeds either on all existing ranks or on none. This communicator stays open, and the buffers
   * that it allocated now belong to the new one.
   *
   * @param size the total number of ranks, existing and joining
   * @param id a new id, which an existing or a joining rank created and passed to all others
   * @return the new communicator
   */
  Communicator grow(int size, UniqueId id);

  /**
   * {@linkplain #grow Grows} the communicator by the replacement processes that {@code jccl run
   * --restart} has started and that are waiting in {@link #fromEnvironment()}. Every rank must call
   * this method, between steps, on the communicator of all survivors. The method does not wait for
   * a replacement that is still starting. If none is ready, it costs about as much as a barrier.
   *
   * @return the new communicator, or null on all ranks if no replacement was ready or one failed
   *     while joining. After null, this communicator is unchanged.
   */
  @Nullable Communicator admitReplacements();

  /**
   * Returns the number that a rank had in the parent communicator, from which {@link #split},
   * {@link #shrink} or {@link #grow} created this one.
   *
   * @param rank a rank of this communicator
   * @return its rank in the parent, or -1 if it joined through a grow
   * @throws IllegalStateException if this communicator has no parent
   */
  int parentRank(int rank);

  /**
   * Returns how many collectives a rank had completed in the parent communicator. A call that
   * failed on one rank may have succeeded on another, so after {@link #shrink} the ranks with the
   * highest count have the latest state. All ranks get the same answers.
   *
   * <p>The count covers only the parent. If this communicator also fails before the latest state
   * has reached every rank, compare a step number of your own instead.
   *
   * @param rank a rank of this communicator
   * @return the number of collectives that had succeeded on that rank, or -1 if it joined through a
   *     grow. Refused calls count too, and some methods count as several collectives, so use the
   *     numbers only to compare ranks.
   * @throws IllegalStateException if this communicator has no parent
   */
  long parentProgress(int rank);

  /**
   * Fails this communicator, and ends every call that is waiting on it. If a call was in progress,
   * the communicator fails on all peers too. Otherwise it fails only on the peers that later need
   * this rank. Any thread may call this method, which returns without waiting. The communicator
   * must still be closed.
   */
  void abort();

  /**
   * Finishes pending work, and then frees everything that this communicator allocated. This method
   * does not wait for the peers to close. Closing a second time has no effect.
   *
   * @throws JcclException if submitted or enqueued work has failed, and no method has thrown that
   *     failure yet. The communicator is closed even so.
   */
  @Override
  void close();
}
