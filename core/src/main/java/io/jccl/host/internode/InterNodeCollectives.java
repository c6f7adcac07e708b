package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.HostContext;
import io.jccl.host.direct.DirectCollective;
import io.jccl.peers.HostCluster;
import io.jccl.peers.RankLayout;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.Planner;
import io.jccl.settings.Settings;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/**
 * Chooses which {@link PipelinedCollective} runs a call across machines. The choice depends only on
 * the call's signature and count.
 */
public final class InterNodeCollectives implements AutoCloseable {
  private final ChannelResources resources;
  private final boolean isFlat;
  private final FlatCollective flat;
  private final HierarchicalCollective hierarchical;
  private final @Nullable DeterministicReduction deterministic;
  private final AlgoWarnings warnings;

  public InterNodeCollectives(HostContext context, Links links, DirectCollective direct) {
    Settings settings = context.settings();
    RankLayout layout = context.peers().layout();
    resources = ChannelResources.of(context.peers().rank(), links, settings);
    isFlat = layout.machines() == layout.size();
    HostCluster cluster = HostCluster.of(context.peers());
    Planner planner = new Planner(settings, cluster.shape(), cluster.network());
    Planner flatPlanner =
        isFlat
            ? planner
            : new Planner(settings, ClusterShape.uniform(layout.size(), 1), cluster.network());
    flat = new FlatCollective(context, resources, planner);
    hierarchical =
        new HierarchicalCollective(context, resources, planner, cluster.shape().leaders(), direct);
    deterministic =
        settings.get(Settings.DETERMINISTIC)
            ? new DeterministicReduction(context, resources, flatPlanner)
            : null;
    warnings = new AlgoWarnings(context);
  }

  public Operation barrier() {
    return isFlat ? flat : hierarchical;
  }

  public Operation of(Call call) {
    if (deterministic != null && deterministic.isOrderSensitive(call)) {
      warnings.onDeterministicCall(call.kind);
      return deterministic;
    }
    warnings.onPlannedCall(call.kind);
    return switch (call.kind) {
      case ALL_TO_ALL, GATHER, SCATTER -> flat; // a hierarchy would send no fewer bytes
      default -> isFlat && !hierarchical.transforms(call) ? flat : hierarchical;
    };
  }

  @Override
  public void close() {
    try (resources;
        flat;
        hierarchical;
        deterministic) {
      // The try statement closes each of them, even if one throws.
    }
  }
}
