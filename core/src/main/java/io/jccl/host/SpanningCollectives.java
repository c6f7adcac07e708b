package io.jccl.host;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.peers.RankLayout;
import io.jccl.plan.ClusterShape;
import io.jccl.plan.Planner;
import io.jccl.settings.Settings;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/** Chooses, from a call's signature alone, which {@link Pipeline} takes it across machines. */
final class SpanningCollectives implements AutoCloseable {
  private final Workshop shop;
  private final boolean isFlat;
  private final FlatCollective flat;
  private final LayeredCollective layered;
  private final @Nullable OrderedReduction ordered;
  private final AlgoWarnings warnings;

  SpanningCollectives(Site site, Links links, DirectCollective direct) {
    Settings settings = site.settings();
    RankLayout layout = site.peers().layout();
    shop = Workshop.of(site.peers().rank(), links, settings);
    isFlat = layout.machines() == layout.size();
    Planner planner = new Planner(settings, ClusterShape.of(layout.seats()));
    Planner ofRanks = isFlat ? planner : new Planner(settings, ClusterShape.even(layout.size(), 1));
    flat = new FlatCollective(site, shop, planner);
    layered = new LayeredCollective(site, shop, planner, direct);
    ordered =
        settings.get(Settings.DETERMINISTIC) ? new OrderedReduction(site, shop, ofRanks) : null;
    warnings = new AlgoWarnings(site);
  }

  Operation barrier() {
    return isFlat ? flat : layered;
  }

  Operation of(Call call) {
    if (ordered != null && ordered.matters(call)) {
      warnings.ordered(call.kind);
      return ordered;
    }
    warnings.planned(call.kind);
    return switch (call.kind) {
      case ALL_TO_ALL, GATHER, SCATTER -> flat; // no hierarchy could save them a byte
      default -> isFlat && !layered.transforms(call) ? flat : layered;
    };
  }

  @Override
  public void close() {
    try (shop;
        flat;
        layered;
        ordered) {
      // Closes them all.
    }
  }
}
