package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.plan.PlanModel;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Chooses the channels and chunks of a program, and predicts its time by a formula, so that
 * planning costs the same for any number of ranks. A plan's segment is the longest piece. A test
 * compares the choices with what the simulator finds in the real programs.
 */
public final class GpuPlanModel implements PlanModel {
  // The times of a thread block, as measured on an H200.
  private static final double MIN_STEP_SECONDS = 2.8e-6;
  private static final double STEP_SECONDS = 1.8e-6;
  private static final double OPERATION_SECONDS = 0.15e-6;
  private static final double COST_PER_SECOND = 210e9;

  /**
   * A rank that waits in one tree holds up its sends in the other, so an adapter rests for this
   * share of a hop's latency in each batch. It is fitted to the simulator.
   */
  private static final double TREE_STALL = 0.25;

  private static final int KINDS = CallKind.values().length;
  private static final int MIN_CHUNK_BYTES = 16 << 10;
  private static final int MIN_LIMITED_CHUNK_BYTES = 4096;

  private final GpuTopology topology;
  private final Hierarchy hierarchy;
  private final Settings settings;

  /** Whether the schedules run on rails, and so only between machines. */
  final boolean hasRails;

  final RootRelayPolicy relays;

  private final int ringsPerLink;

  /** What {@code NCCL_BUFFSIZE} leaves for a chunk. */
  private final long chunkLimit;

  /** The results of {@link #shapes}, by algorithm, kind and whether there are several channels. */
  private final ScheduleShape[] @Nullable [] cachedShapes =
      new ScheduleShape[2 * Algorithm.values().length * KINDS][];

  GpuPlanModel(GpuTopology topology, Hierarchy hierarchy, Settings settings) {
    this.topology = topology;
    this.hierarchy = hierarchy;
    this.settings = settings;
    relays = new RootRelayPolicy(topology, hierarchy);
    hasRails = hierarchy.machineCount() == topology.layout().machines();
    ringsPerLink = hasRails ? 1 : topology.ringsPerLink();
    long limit = settings.find(Settings.BUFFSIZE).orElse(Integer.MAX_VALUE) / Program.SLOTS;
    chunkLimit = Math.max(limit, MIN_LIMITED_CHUNK_BYTES);
  }

  /**
   * Returns the time in which a thread block runs a step for one chunk.
   *
   * @param cost the block's bytes of each operation, times {@link ReduceCopy#cost}, in total
   */
  public static double stepSeconds(double operations, double cost) {
    return Math.max(
        MIN_STEP_SECONDS, STEP_SECONDS + operations * OPERATION_SECONDS + cost / COST_PER_SECOND);
  }

  @Override
  public Plan planWith(Algorithm algorithm, CallKind kind, long bytes) {
    if (maxChunkBytes(algorithm, kind, 1) == 0) {
      // On a huge cluster of unequal machines, a message may not hold a piece for each of them.
      Algorithm withShortMessages =
          kind == CallKind.ALL_TO_ALL
              ? Algorithm.PAIRWISE
              : kind.hasRoot() ? Algorithm.STAR : Algorithm.RING;
      return planWith(withShortMessages, kind, bytes);
    }
    boolean isRing = algorithm == Algorithm.RING && !kind.hasRoot();
    int fewest =
        usesLines(algorithm)
            ? topology.lines().size()
            : isRing && !hasRails ? topology.rings().size() : 1;
    boolean takesTurns = algorithm == Algorithm.TREE ? !usesLines(algorithm) : isRing && hasRails;
    int most = takesTurns ? Math.min(2, settings.channels(2)) : fewest;
    Plan best = new Plan(algorithm, fewest, maxChunkBytes(algorithm, kind, fewest));
    double bestSeconds = Double.POSITIVE_INFINITY;
    for (int channels = fewest; channels <= most; channels++) {
      ScheduleShape first = shapes(algorithm, kind, channels)[0];
      long longest = maxChunkBytes(algorithm, kind, channels);
      long length = blockBytes(first, kind, channels, bytes);
      long inFewestRounds = maxChunkBytes(first, algorithm, kind, channels);
      long shortest = Math.min(longest, Math.clamp(inFewestRounds, 128, MIN_CHUNK_BYTES));
      // Short calls try each number of chunks, and long ones a quarter more each time.
      for (long chunks = Math.max(1, Math.ceilDiv(length, longest)); ; chunks += 1 + chunks / 4) {
        long chunkBytes =
            Math.clamp((Math.ceilDiv(length, chunks) + 127) & -128, shortest, longest);
        Plan plan = new Plan(algorithm, channels, chunkBytes);
        double seconds = seconds(plan, kind, bytes);
        if (seconds < bestSeconds) {
          best = plan;
          bestSeconds = seconds;
        }
        if (chunkBytes == shortest) {
          break;
        }
      }
    }
    return best;
  }

  /**
   * A call takes as long as its chain of messages, its kernel or its busiest link needs. The chunks
   * of a batch, or of a pipeline, hide each other's waits.
   */
  @Override
  public double seconds(Plan plan, CallKind kind, long bytes) {
    ScheduleShape shape = shape(plan, kind);
    long length = blockBytes(shape, kind, plan.channels(), bytes);
    long chunks = Math.max(1, Math.ceilDiv(length, plan.segmentBytes()));
    ChunkTimes chunk = timesOf(plan, shape, kind, (double) length / chunks);
    int batch = batch(shape);
    long fullBatches = (chunks - 1) / batch;
    if (kind.hasParts() && usesAllMachines(plan.algorithm())) {
      return directSeconds(shape, chunk, chunks, fullBatches + 1);
    }
    // The data of a gather or scatter flow one way, so no batch waits for the one before it.
    if (shape.isPipelined() || (kind.hasParts() && kind.hasRoot())) {
      boolean hasTwoTrees = plan.algorithm() == Algorithm.TREE && plan.channels() > 1 && hasRails;
      double stall = hasTwoTrees && hierarchy.machineCount() > 2 ? TREE_STALL * chunk.rest : 0;
      double interval =
          Math.max(Math.max(chunk.wire + stall / batch, chunk.kernel), chunk.hop / batch);
      return chunk.chain + (chunks - 1) * interval;
    }
    double last = chunk.ofBatch(chunks - fullBatches * batch);
    return fullBatches * chunk.ofBatch(batch) + last + chunk.step;
  }

  /** Returns the time of a call whose parts go straight to their machines, in one hop. */
  private double directSeconds(ScheduleShape shape, ChunkTimes chunk, long chunks, long batches) {
    double latency = topology.network().latency();
    double kernel = chunks * chunk.kernel;
    // A FIFO has room for few messages in flight.
    double onLinks = Math.max(chunks * chunk.wire, (batches - 1) * chunk.hop) + 2 * chunk.step;
    if (!shape.isPipelined()) {
      // A star exchanges one empty message with each machine, which a second batch waits for.
      double emptySteps = shape.messages() / ScheduleCompiler.MAX_FIFOS * MIN_STEP_SECONDS;
      return Math.max(kernel, onLinks) + emptySteps + (batches > 1 ? 4 : 2) * latency;
    }
    // Each step of a pairwise exchange waits for its pieces from the local peers. It receives one
    // iteration after it sends, so the steps run once more than there are batches.
    double localWaits =
        hierarchy.maxRanks() > 1 ? shape.messages() * topology.local().latency() : 0;
    kernel = Math.max(kernel, batches * (chunk.kernel + localWaits));
    kernel += Math.min(chunks, batch(shape)) * (shape.messages() - 1) * STEP_SECONDS;
    return Math.max(kernel, onLinks) + latency;
  }

  /**
   * The times of one chunk.
   *
   * @param wire on the busiest link between machines
   * @param kernel in a rank's kernel, which waits for its stores to local peers
   * @param step the kernel's time for one step
   * @param hop from the start of a step until its message has arrived
   * @param rest for which the network rests between two batches
   * @param chain along the longest chain of messages
   * @param turn what each further chunk or channel adds to the end of that chain
   */
  private record ChunkTimes(
      double wire,
      double kernel,
      double step,
      double hop,
      double rest,
      double chain,
      double turn,
      int channels) {
    double ofBatch(long chunks) {
      double busy = Math.max(chunks * kernel, chunks * wire + rest);
      return Math.max(chain + (chunks * channels - 1) * turn, busy);
    }
  }

  private ChunkTimes timesOf(Plan plan, ScheduleShape shape, CallKind kind, double chunkBytes) {
    int channels = plan.channels();
    int passes = kind == CallKind.ALL_REDUCE ? 2 : 1;
    int width = hierarchy.piecesPerBlock(kind);
    int turns = hasRails || shape.isPipelined() ? channels : 1;
    double sent = shape.sentBlocks() * channels * width;
    double local =
        (hierarchy.maxRanks() - 1.0)
            * passes
            * shape.blocks()
            * channels
            * hierarchy.partsPerRail(kind);
    double steps = (shape.steps() + (local == 0 ? 0 : 1)) * turns;
    // Each piece is copied at one end of its link, and is one of several operands at the other. In
    // a pipeline, every other step has nearly all operations.
    double cost = 1.75 * (sent + local) * (ReduceCopy.SOURCE_COST + 1) * chunkBytes;
    double operations = (sent + local) * (shape.isPipelined() ? passes : 1);
    if (kind == CallKind.ALL_TO_ALL) {
      // Receiving a piece is an operation too. Bruck's exchange sends half of them on in that one.
      operations += plan.algorithm() == Algorithm.PAIRWISE ? sent : sent / 2;
    }
    double busiest = Math.max(local, relays.piecesOnBusiestLink(plan.algorithm(), kind, channels));
    double localSeconds = busiest * chunkBytes / topology.local().bandwidth();
    double step =
        Math.max(
            localSeconds / steps,
            stepSeconds(operations / steps, cost / topology.threadBlocks() / steps));
    boolean hasOneFlow = plan.algorithm() == Algorithm.RING || hierarchy.machineCount() == 2;
    double sharingCost = hasOneFlow ? 1 : topology.network().sharingCost();
    double pieceSeconds = sharingCost * chunkBytes / topology.network().bandwidth();
    double message = shape.chainBlocks() * width * pieceSeconds / shape.hops();
    double hop = step + message + topology.network().latency();
    double ends = step + (local == 0 ? 0 : passes * (step + topology.local().latency()));
    // Where a few rounds have most of the data, the others hide little of it.
    boolean isUneven = shape.maxMessageBlocks() > Math.max(1, shape.blocks() / 4);
    double turn = Math.max(step, message) * (isUneven ? steps / 2 : 1);
    // With one block, the network rests while a machine's ranks exchange it.
    double wire =
        sent * pieceSeconds
            + shape.messages() * channels * topology.network().perMessage()
            + (shape.blocks() == 1 && !shape.isPipelined() ? localSeconds : 0);
    return new ChunkTimes(
        wire, steps * step, step, hop, hop - message, shape.hops() * hop + ends, turn, turns);
  }

  /** Returns the shape with the fewest rounds whose messages have room for a plan's pieces. */
  ScheduleShape shape(Plan plan, CallKind kind) {
    ScheduleShape[] shapes = shapes(plan.algorithm(), kind, plan.channels());
    int index = 0;
    while (index < shapes.length - 1
        && maxChunkBytes(shapes[index], plan.algorithm(), kind, plan.channels())
            < plan.segmentBytes()) {
      index++;
    }
    return shapes[index];
  }

  /**
   * Returns an algorithm's shapes, by falling size of their messages. Only recursive halving
   * between machines has several: fewer blocks in a message make room for longer pieces.
   */
  private ScheduleShape[] shapes(Algorithm algorithm, CallKind kind, int channels) {
    int index = 2 * (algorithm.ordinal() * KINDS + kind.ordinal()) + (channels > 1 ? 1 : 0);
    ScheduleShape[] cached = cachedShapes[index];
    if (cached == null) {
      int size = hierarchy.machineCount();
      List<ScheduleShape> shapes = new ArrayList<>();
      shapes.add(
          usesLines(algorithm)
              ? ScheduleShape.line(size)
              : ScheduleShape.of(algorithm, kind, size, channels > 1));
      if (algorithm.isRecursiveHalving() && hasRails) {
        for (int blocks = Integer.highestOneBit(size - 1) / 2; blocks > 1; blocks /= 2) {
          shapes.add(ScheduleShape.limitedHalving(kind, size, blocks));
        }
      }
      cached = shapes.toArray(ScheduleShape[]::new);
      cachedShapes[index] = cached;
    }
    return cached;
  }

  private static boolean usesAllMachines(Algorithm algorithm) {
    return algorithm == Algorithm.STAR || algorithm == Algorithm.PAIRWISE;
  }

  boolean usesLines(Algorithm algorithm) {
    return algorithm == Algorithm.TREE && !topology.lines().isEmpty();
  }

  /** Returns the blocks into which a buffer, or each of its parts, is cut. */
  int blocks(ScheduleShape shape, CallKind kind, int channels) {
    return kind.hasParts() ? channels : channels * hierarchy.rails * shape.blocks();
  }

  private long blockBytes(ScheduleShape shape, CallKind kind, int channels, long bytes) {
    long part = kind.hasParts() ? Math.ceilDiv(bytes, topology.layout().size()) : bytes;
    return ChunkLayout.blockBytes(part, blocks(shape, kind, channels));
  }

  /**
   * Returns the most chunks of a batch. In a pipeline, both trees may use one FIFO. Only the
   * network has room for that many messages, since it has slots at both ends.
   */
  int batch(ScheduleShape shape) {
    return shape.isPipelined() && !hasRails ? 1 : Program.CHUNKS_PER_BATCH;
  }

  /** Returns the longest piece that any of an algorithm's shapes allows. */
  long maxChunkBytes(Algorithm algorithm, CallKind kind, int channels) {
    ScheduleShape[] shapes = shapes(algorithm, kind, channels);
    return maxChunkBytes(shapes[shapes.length - 1], algorithm, kind, channels);
  }

  private long maxChunkBytes(
      ScheduleShape shape, Algorithm algorithm, CallKind kind, int channels) {
    long blocks =
        shape.maxMessageBlocks() * (algorithm == Algorithm.RING ? ringsPerLink(channels) : 1L);
    long slotBytes =
        !hasRails
            ? topology.anySlotBytes()
            : usesAllMachines(algorithm) ? topology.slots().rail() : topology.slots().neighbor();
    // Only within a machine does a star's message hold the blocks of a whole step.
    long blocksOnLink = usesAllMachines(algorithm) ? 1 : blocks;
    long longest = slotBytes / (blocksOnLink * hierarchy.piecesPerBlock(kind));
    if (hierarchy.maxRanks() > 1) {
      int pieces =
          relays.usesRelays(algorithm, kind, channels) ? 2 : hierarchy.piecesToLocalPeer(kind);
      longest = Math.min(longest, topology.slots().local() / (blocks * pieces));
    }
    long scratch = (long) batch(shape) * shape.scratchBlocks() * hierarchy.piecesPerBlock(kind);
    longest = Math.min(longest, GpuPlanner.SCRATCH_BYTES / Math.max(1, scratch));
    return Math.min(longest, chunkLimit) & -16;
  }

  /** Returns how many of some rings may have the same rank after another. */
  int ringsPerLink(int channels) {
    return channels == 1 ? 1 : ringsPerLink;
  }
}
