package io.jccl.engine;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.HostContext;
import io.jccl.host.direct.DirectCollective;
import io.jccl.host.direct.RoundBuffers;
import io.jccl.host.fusion.FusedCalls;
import io.jccl.host.internode.InterNodeCollectives;
import io.jccl.host.p2p.AllToAllV;
import io.jccl.host.p2p.Transfers;
import io.jccl.transport.Links;
import org.jspecify.annotations.Nullable;

/**
 * Holds the operations that execute one rank's calls on host memory, and selects one for each call.
 */
public final class HostOperations implements AutoCloseable {
  private final DirectCollective direct;
  private final @Nullable InterNodeCollectives interNode;
  private final AllToAllV allToAllV;
  private final Transfers transfers;
  private final FusedCalls fusedCalls;

  public HostOperations(HostContext context) {
    Links links = context.links();
    direct = new DirectCollective(context);
    interNode = links == null ? null : new InterNodeCollectives(context, links, direct);
    transfers = new Transfers(context, Links.TRANSFER_TAG);
    allToAllV =
        new AllToAllV(
            interNode == null ? direct : interNode.barrier(),
            new Transfers(context, Links.ALL_TO_ALL_TAG),
            context.peers().rank(),
            context.peers().size());
    fusedCalls = new FusedCalls(this::collective, context.peers().size());
  }

  /**
   * Returns the size of the workspace in each rank's shared state, for the given number of ranks on
   * the machine.
   */
  public static long workspaceBytes(int localSize) {
    return RoundBuffers.workspaceBytes(localSize);
  }

  /**
   * Returns the operation for a call. Only one collective may run at a time, even if two use
   * different operations.
   */
  public Operation of(Call call) {
    return switch (call.kind) {
      case SEND -> transfers.endpoint(call.peer, true);
      case RECV -> transfers.endpoint(call.peer, false);
      case ALL_TO_ALL_UNEVEN -> allToAllV;
      default -> fusedCalls.takes(call) ? fusedCalls : collective(call);
    };
  }

  private Operation collective(Call call) {
    return interNode == null ? direct : interNode.of(call);
  }

  @Override
  public void close() {
    if (interNode != null) {
      interNode.close();
    }
    direct.close();
    fusedCalls.close();
  }
}
