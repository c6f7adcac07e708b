package io.jccl.schedule;

import io.jccl.call.Kind;
import io.jccl.settings.Settings;
import java.util.EnumMap;
import java.util.Map;

/** Chooses how to run a call, alike on all ranks. */
public final class Planner {
  private static final long SMALL_BYTES = 32 << 10;
  private static final long SEGMENT_BYTES = 1 << 20;

  private final Map<Kind, Plan[]> plans = new EnumMap<>(Kind.class);

  public Planner(Settings settings, int size) {}

  /** The plan for a call whose larger buffer has this many bytes. */
  public Plan plan(Kind kind, long bytes) {
    Plan[] known = plans.computeIfAbsent(kind, Planner::plansOf);
    return known[bytes <= SMALL_BYTES ? 0 : bytes <= SEGMENT_BYTES ? 1 : 2];
  }

  private static Plan[] plansOf(Kind kind) {
    Algorithm small = Algorithm.PAT.serves(kind) ? Algorithm.PAT : Algorithm.DOUBLING;
    Algorithm direct = kind == Kind.ALL_TO_ALL ? Algorithm.PAIRWISE : Algorithm.STAR;
    Algorithm large = Algorithm.RING.serves(kind) ? Algorithm.RING : direct;
    return new Plan[] {
      new Plan(small, 1, SEGMENT_BYTES),
      new Plan(large, 1, SEGMENT_BYTES),
      new Plan(large, 2, SEGMENT_BYTES)
    };
  }
}
