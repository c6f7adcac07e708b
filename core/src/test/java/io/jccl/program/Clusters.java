package io.jccl.program;

import io.jccl.DataType;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.abi.KernelLimits;
import io.jccl.cuda.plan.FifoLayout;
import io.jccl.cuda.plan.GridSizer;
import io.jccl.cuda.plan.ProgramLinks;
import io.jccl.peers.RankLayout;
import io.jccl.plan.LinkModel;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/** Describes clusters of H100s with NVSwitches and 400 Gbit/s adapters, and calls on them. */
public final class Clusters {
  private Clusters() {}

  static GridSizer grid(RankLayout layout) {
    return new GridSizer(layout.size(), 1, false, 132, KernelLimits.THREADS, 1, Integer.MAX_VALUE);
  }

  public static GpuTopology topology(RankLayout layout) {
    return topology(layout, LinkModel.network(false, LinkModel.RDMA_SECONDS, 50e9));
  }

  static GpuTopology topology(RankLayout layout, LinkModel network) {
    GridSizer grid = grid(layout);
    int areas = Math.max(1, IntStream.of(layout.ranksPerMachine()).max().orElseThrow() - 1);
    return new ProgramLinks(
            layout,
            List.of(IntStream.range(0, layout.size()).boxed().toList()),
            List.of(),
            LinkModel.local(false, 450e9),
            network,
            false)
        .topology(grid, FifoLayout.forPrograms(grid, areas, layout.machines() == 1));
  }

  /**
   * Returns a topology whose local slots are small. On one machine, it has two rings that share
   * some links, and one that shares none.
   */
  static GpuTopology topology(RankLayout layout, boolean waitsOnStreams, boolean hasLines) {
    List<Integer> ring = IntStream.range(0, layout.size()).boxed().toList();
    List<Integer> swapped = new ArrayList<>(ring);
    Collections.swap(swapped, 0, 1);
    GpuTopology real = topology(layout);
    return new ProgramLinks(
            layout,
            layout.machines() == 1 && layout.size() < 8
                ? List.of(ring, ring.reversed(), swapped)
                : List.of(ring),
            hasLines ? List.of(ring, swapped, ring, ring.reversed()) : List.of(),
            real.local(),
            real.network(),
            waitsOnStreams)
        .topology(grid(layout), new FifoLayout(64 << 10, 64 << 10, 1024));
  }

  /** {@code bytes} are those of one part, if the call has parts. */
  static Call call(CallKind kind, long bytes, int root) {
    Call call = new Call();
    call.reset(kind, DataType.UINT8, ReduceOpKind.SUM, kind.hasRoot() ? root : 0);
    call.count = kind == CallKind.BARRIER ? 0 : bytes;
    return call;
  }
}
