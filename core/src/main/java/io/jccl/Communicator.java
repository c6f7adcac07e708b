package io.jccl;

import io.jccl.communicator.CommunicatorFactory;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One rank's membership in a group of ranks that communicate.
 *
 * {@snippet :
 * try (Communicator comm = Communicator.fromEnvironment()) {
 *   Buffer gradients = Buffer.of(new float[1_000_000]);
 *   comm.allReduce(gradients, gradients, ReduceOp.AVG);
 * }
 * }
 *
 * <p>The calls of {@link Collectives} block here. Collectives take effect in the order in which
 * they were made, blocking or not. One thread at a time uses a communicator; a second gets an
 * {@link IllegalStateException}.
 *
 * <p>Every wait ends: when a peer dies, fails or leaves, on {@link #abort}, on an interrupt, or at
 * the time-out. The call then throws a {@link JcclException}, as does every later one. Its output
 * is undefined, it may have succeeded on other ranks, and all buffers stay readable.
 */
public interface Communicator extends Collectives, AutoCloseable {
  /**
   * Joins the ranks that {@code jccl run}, {@code mpirun}, {@code mpiexec}, {@code srun} or {@code
   * torchrun} started. Without a launcher, this is the only rank. In a process that replaces a
   * rank, this waits until the survivors {@linkplain #admitReplacements admit} it.
   *
   * @return this process's rank
   */
  static Communicator fromEnvironment() {
    return fromEnvironment(Config.builder().build());
  }

  /**
   * Like {@link #fromEnvironment()}, with a configuration.
   *
   * @param config this rank's configuration
   * @return this process's rank
   */
  static Communicator fromEnvironment(Config config) {
    return CommunicatorFactory.fromEnvironment(config);
  }

  /**
   * Joins the threads or processes that hold the same id, and waits for them all.
   *
   * @param size the number of ranks
   * @param id made by one of them and handed to the others
   * @param rank this rank's number, from 0
   * @return this rank
   */
  static Communicator initRank(int size, UniqueId id, int rank) {
    return initRank(size, id, rank, Config.builder().build());
  }

  /**
   * Like {@link #initRank(int, UniqueId, int)}, with a configuration.
   *
   * @param size the number of ranks
   * @param id made by one of them and handed to the others
   * @param rank this rank's number, from 0
   * @param config this rank's configuration
   * @return this rank
   */
  static Communicator initRank(int size, UniqueId id, int rank, Config config) {
    return CommunicatorFactory.initRank(size, id, rank, config);
  }

  /**
   * Makes all ranks in this process. Give each a thread, or drive them all from one with {@link
   * #submit} or {@link #on}.
   *
   * @param size the number of ranks
   * @return the ranks, in order
   */
  static List<Communicator> initAll(int size) {
    return initAll(size, Config.builder().build());
  }

  /**
   * Like {@link #initAll(int)}, with one configuration for all ranks.
   *
   * @param size the number of ranks
   * @param config every rank's configuration
   * @return the ranks, in order
   */
  static List<Communicator> initAll(int size, Config config) {
    return CommunicatorFactory.initAll(size, config);
  }

  /**
   * Like {@link #initAll(int)}, with a configuration for each rank.
   *
   * @param ranks the configurations, of which all or none have a device
   * @return the ranks, in order
   */
  static List<Communicator> initAll(List<Config> ranks) {
    return CommunicatorFactory.initAll(ranks);
  }

  /** {@return this rank's number, from 0} */
  int rank();

  /** {@return the number of ranks} */
  int size();

  /**
   * Allocates zeroed memory that peers read where it lies, with no staging copy. It is GPU memory
   * if the communicator has a device. All ranks allocate in the same order, each with any count.
   *
   * @param type the type of the elements
   * @param count the number of elements
   * @return a buffer that lives until it, or this communicator, is closed
   */
  Buffer allocate(DataType type, long count);

  /**
   * Broadcasts bytes whose length only the root knows.
   *
   * @param data on the root, the bytes
   * @param root the rank that has them
   * @return a copy of the root's bytes
   */
  byte[] broadcastBytes(byte @Nullable [] data, int root);

  /**
   * Gathers bytes of any length from every rank.
   *
   * @param data this rank's bytes
   * @return a copy of each rank's bytes, in rank order
   */
  List<byte[]> allGatherBytes(byte[] data);

  /**
   * Starts a {@linkplain #group group} and finishes it in the background. Never waits for a peer.
   * Segments of a confined arena are refused, since another thread moves the data.
   *
   * @param calls makes the calls on its argument
   * @return the means to wait for them
   */
  Work submit(Consumer<Collectives> calls);

  /**
   * The same calls on GPU buffers, only enqueued on a stream. They never wait for a peer. If the
   * stream is capturing a CUDA graph, they become part of it.
   *
   * <p>If one fails, the work behind it on the stream waits until the program has got the exception
   * or has called {@link #abort}. After 30 seconds without either, CUDA fails with an error.
   *
   * @param stream a stream of this communicator's device
   * @return the calls
   */
  Collectives on(CudaStream stream);

  /**
   * Reports a failure without making a call. Any thread may ask.
   *
   * @throws JcclException if this communicator has failed, in background or enqueued work too, or
   *     if a peer is known to have died or failed
   */
  void check();

  /**
   * Tells what this rank has done so far. Any thread may ask at any time, even after {@link
   * #close}.
   *
   * @return the present readings
   */
  Counters counters();

  /**
   * Divides the ranks into new communicators, one for each color. Every rank calls this. The new
   * communicator has this one's configuration, and this one stays open.
   *
   * @param color which communicator to join; negative for none
   * @param key orders the ranks of a color; ties keep their present order
   * @return the new communicator, or null for a negative color
   */
  @Nullable Communicator split(int color, int key);

  /**
   * Makes a communicator of the survivors, in their old order. All ranks that can still do so call
   * this, usually after a failure, and all get the same members. Ranks that have died, closed or
   * cannot be reached are left out within seconds, those that a time-out has named after a second,
   * and any other at the time-out. One that dies in the last moment is still a member, so the next
   * call fails: shrink again.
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
   * @throws JcclException if the others went on without this rank, or if those that came are not a
   *     majority of the ranks that are not proved gone, or on an abort or interrupt meanwhile. The
   *     rank is then out for good.
   */
  Communicator shrink();

  /**
   * Makes a communicator of these ranks, which keep their numbers, and of newcomers, which call
   * {@link #initRank} with the same size and id. It succeeds on all members or on none. This
   * communicator stays open, and the buffers that it allocated pass to the new one.
   *
   * @param size the number of ranks, old and new
   * @param id a new one, made by a member or a newcomer and handed to all
   * @return the new communicator
   */
  Communicator grow(int size, UniqueId id);

  /**
   * {@linkplain #grow Grows} by the replacements that {@code jccl run --restart} has started, and
   * that are waiting in {@link #fromEnvironment()}. Every rank calls this, between steps, on the
   * communicator of all survivors. It waits for no replacement that is still starting, and with
   * none ready it costs about as much as a barrier.
   *
   * @return the new communicator; or null on all ranks if no replacement was ready or one failed
   *     while it joined, and then this one is as it was
   */
  @Nullable Communicator admitReplacements();

  /**
   * Translates a rank of a communicator that {@link #split}, {@link #shrink} or {@link #grow} made.
   *
   * @param rank a rank of this communicator
   * @return its rank in the parent, or -1 for a newcomer
   * @throws IllegalStateException if this communicator has no parent
   */
  int parentRank(int rank);

  /**
   * Tells how far a rank had come in the parent. A call that failed on one rank may have succeeded
   * on another, so after {@link #shrink} the ranks with the greatest number have the latest state.
   * All ranks get the same answers. Only the parent counts: if this communicator fails before the
   * state has been handed round, compare a step number of your own.
   *
   * @param rank a rank of this communicator
   * @return how many collectives had succeeded on it, or -1 for a newcomer. Refused calls count
   *     too, and some methods count as several, so only compare the numbers.
   * @throws IllegalStateException if this communicator has no parent
   */
  long parentProgress(int rank);

  /**
   * Ends all waiting and fails this communicator. If that breaks off a call, it fails on all peers
   * too; otherwise only on those that go on to need this rank. Any thread may call this, and it
   * does not wait. The communicator must still be closed.
   */
  void abort();

  /**
   * Finishes pending work, then frees what this communicator allocated. Does not wait for peers to
   * close. Closing twice has no effect.
   *
   * @throws JcclException if submitted or enqueued work has failed, and no method has thrown that
   *     yet. The communicator is closed all the same.
   */
  @Override
  void close();
}
