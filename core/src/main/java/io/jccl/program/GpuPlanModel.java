package io.jccl.program;

import io.jccl.call.CallKind;
import io.jccl.plan.Plan;
import io.jccl.plan.PlanModel;
import io.jccl.schedule.Algorithm;
import io.jccl.settings.Settings;

/**
 * Chooses the channels and chunks of a program, and predicts its time by a formula, so that
 * planning costs the same for any number of ranks. A plan's segment is the longest piece. A test
 * compares the choices with what the simulator finds in the real programs.
 */
public final class GpuPlanModel implements PlanModel {
  /** The least time of a step for one chunk: its polls, and one round of loads. */
  public static final double STEP_SECONDS = 3e-6;

  /** The time in which a thread block finds and starts one more operation of a step. */
  public static final double OPERATION_SECONDS = 0.1e-6;

  /** The bytes per second that one thread block loads and stores, together. */
  public static final double THREAD_BLOCK_RATE = 70e9;

  private static final int MIN_CHUNK_BYTES = 16 << 10;
  private static final int MIN_LIMITED_CHUNK_BYTES = 4096;

  private final GpuTopology topology;
  private final Hierarchy hierarchy;
  private final Settings settings;

  /** Whether the schedules run on rails, and so only between machines. */
  private final boolean hasRails;

  private final int ringsPerLink;

  GpuPlanModel(GpuTopology topology, Hierarchy hierarchy, Settings settings) {
    this.topology = topology;
    this.hierarchy = hierarchy;
    this.settings = settings;
    hasRails = hierarchy.machineCount() == topology.layout().machines();
    ringsPerLink = hasRails ? 1 : topology.ringsPerLink();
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
    boolean isRing = algorithm == Algorithm.RING && !kind.hasRoot() && !hasRails;
    int fewest = isRing ? topology.rings().size() : 1;
    int most = algorithm == Algorithm.TREE ? Math.min(2, settings.channels(2)) : fewest;
    Plan best = new Plan(algorithm, fewest, maxChunkBytes(algorithm, kind, fewest));
    double bestSeconds = Double.POSITIVE_INFINITY;
    for (int channels = fewest; channels <= most; channels++) {
      long longest = maxChunkBytes(algorithm, kind, channels);
      long length = blockBytes(shape(algorithm, kind, channels), kind, channels, bytes);
      long shortest = Math.min(MIN_CHUNK_BYTES, longest);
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
   * A chunk is <i>busy</i> for as long as its busiest link, or the kernel, needs for it. Its chain
   * of messages takes longer, and the chunks of a batch, or of a pipeline, hide each other's waits.
   */
  @Override
  public double seconds(Plan plan, CallKind kind, long bytes) {
    int channels = plan.channels();
    ScheduleShape shape = shape(plan.algorithm(), kind, channels);
    long length = blockBytes(shape, kind, channels, bytes);
    long chunks = Math.max(1, Math.ceilDiv(length, plan.segmentBytes()));
    double chunkBytes = (double) length / chunks;

    int passes = kind == CallKind.ALL_REDUCE ? 2 : 1;
    double sent = shape.sentBlocks() * channels * hierarchy.piecesPerBlock(kind);
    double local =
        (hierarchy.maxRanks() - 1.0)
            * passes
            * shape.blocks()
            * channels
            * hierarchy.partsPerRail(kind);
    double steps = shape.steps() * (shape.isPipelined() ? channels : 1);
    steps += local == 0 ? 0 : shape.isPipelined() ? channels : 1;
    double copies = 3 * (sent + local) * chunkBytes / (topology.threadBlocks() * THREAD_BLOCK_RATE);
    double kernel =
        Math.max(
            local * chunkBytes / topology.local().bandwidth(),
            steps * STEP_SECONDS + (sent + local) * OPERATION_SECONDS + copies);
    double messages = Math.min(shape.sentBlocks(), shape.steps()) * channels;
    double wire =
        sent * chunkBytes / topology.network().bandwidth()
            + messages * topology.network().messageSeconds();
    double busy = Math.max(wire, kernel);

    double chainBytes = shape.chainBlocks() * hierarchy.piecesPerBlock(kind) * chunkBytes;
    double hop =
        topology.network().latency()
            + chainBytes / shape.hops() / topology.network().bandwidth()
            + kernel / steps;
    double ends = (local == 0 ? 1 : 1 + passes) * (kernel / steps + topology.local().latency());
    int batch = batch(shape);
    if (shape.isPipelined()) {
      return ends + shape.hops() * hop + (chunks - 1) * Math.max(busy, hop / batch);
    }
    long fullBatches = (chunks - 1) / batch;
    long rest = chunks - fullBatches * batch;
    double chain = Math.max(shape.hops() * hop, busy);
    double last = Math.max(chain + (rest - 1) * busy / shape.hops(), rest * busy + hop);
    return fullBatches * Math.max(chain + ends, batch * busy + ends / 2) + last + ends;
  }

  ScheduleShape shape(Algorithm algorithm, CallKind kind, int channels) {
    return ScheduleShape.of(algorithm, kind, hierarchy.machineCount(), channels);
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

  private long maxChunkBytes(Algorithm algorithm, CallKind kind, int channels) {
    ScheduleShape shape = shape(algorithm, kind, channels);
    long blocks =
        shape.maxMessageBlocks() * (algorithm == Algorithm.RING ? ringsPerLink(channels) : 1L);
    boolean usesAllMachines = algorithm == Algorithm.STAR || algorithm == Algorithm.PAIRWISE;
    long slotBytes =
        !hasRails
            ? topology.anySlotBytes()
            : usesAllMachines ? topology.slots().rail() : topology.slots().neighbor();
    long longest = slotBytes / (blocks * hierarchy.piecesPerBlock(kind));
    if (hierarchy.maxRanks() > 1) {
      longest =
          Math.min(longest, topology.slots().local() / (blocks * hierarchy.partsPerRail(kind)));
    }
    long scratch = (long) batch(shape) * shape.scratchBlocks() * hierarchy.piecesPerBlock(kind);
    longest = Math.min(longest, GpuPlanner.SCRATCH_BYTES / Math.max(1, scratch));
    long limit = settings.find(Settings.BUFFSIZE).orElse(Integer.MAX_VALUE) / Program.SLOTS;
    return Math.min(longest, Math.max(limit, MIN_LIMITED_CHUNK_BYTES)) & -16;
  }

  /** Returns how many of some rings may have the same rank after another. */
  int ringsPerLink(int channels) {
    return channels == 1 ? 1 : ringsPerLink;
  }
}
