package io.jccl.host.internode;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.HostContext;
import io.jccl.host.direct.DirectCollective;
import io.jccl.peers.RankLayout;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.Planner;
import io.jccl.settings.Settings;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/**
 * Chooses which {@link PipelinedCollective} runs a call across machines. The choice depends only on
 * the call's signature.
 */
public final class InterNodeCollectives implements AutoCloseable {
  private final ChannelResources shop;
  private final boolean isFlat;
  private final FlatCollective flat;
  private final HierarchicalCollective layered;
  private final @Nullable DeterministicReduction ordered;
  private final AlgoWarnings warnings;

  public InterNodeCollectives(HostContext context, Links links, DirectCollective direct) {
    Settings settings = context.settings();
    RankLayout layout = context.peers().layout();
    shop = ChannelResources.of(context.peers().rank(), links, settings);
    isFlat = layout.machines() == layout.size();
    Planner planner = new Planner(settings, ClusterShape.of(layout.ranksPerMachine()));
    Planner ofRanks = isFlat ? planner : new Planner(settings, ClusterShape.even(layout.size(), 1));
    flat = new FlatCollective(context, shop, planner);
    layered = new HierarchicalCollective(context, shop, planner, direct);
    ordered =
        settings.get(Settings.DETERMINISTIC)
            ? new DeterministicReduction(context, shop, ofRanks)
            : null;
    warnings = new AlgoWarnings(context);
  }

  public Operation barrier() {
    return isFlat ? flat : layered;
  }

  public Operation of(Call call) {
    if (ordered != null && ordered.matters(call)) {
      warnings.ordered(call.kind);
      return ordered;
    }
    warnings.planned(call.kind);
    return switch (call.kind) {
      case ALL_TO_ALL, GATHER, SCATTER -> flat; // a hierarchy would send no fewer bytes
      default -> isFlat && !layered.transforms(call) ? flat : layered;
    };
  }

  @Override
  public void close() {
    try (shop;
        flat;
        layered;
        ordered) {
      // The try statement closes each of them, even if one throws.
    }
  }
}
