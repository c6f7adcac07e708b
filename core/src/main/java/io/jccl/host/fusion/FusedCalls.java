package io.jccl.host.fusion;

import io.jccl.call.Call;
import io.jccl.call.Operation;
import io.jccl.host.GrowableBuffer;
import io.jccl.host.SegmentCopy;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Executes the calls that {@link FusionPlanner} has given offers. Such a call runs as usual. If its
 * offer turns out to be that of all ranks, the next call packs the inputs of all the covered calls
 * and runs one collective on them. Each call unpacks its own result as it ends, so a failure leaves
 * the buffers of later calls untouched, as it does without fusion.
 */
public final class FusedCalls implements Operation, AutoCloseable {
  /** What the present call does or, between calls, what the next one will do. */
  private enum Stage {
    RUN_ALONE,
    RUN_PACKED,
    UNPACK
  }

  private final Function<Call, Operation> operations;
  private final int size;
  private final GrowableBuffer inputs = new GrowableBuffer(Region::local);
  private final GrowableBuffer outputs = new GrowableBuffer(Region::local);
  private final Call packed = new Call();

  private Call call = packed;

  private Stage stage = Stage.RUN_ALONE;
  private @Nullable Operation operation;

  /** The offset of the next result in each part of the packed output. */
  private long unpackedBytes;

  /** {@code operations} selects the operation for a call that runs as usual. */
  public FusedCalls(Function<Call, Operation> operations, int size) {
    this.operations = operations;
    this.size = size;
  }

  /** Whether this operation must execute the rank's next collective, which is {@code next}. */
  public boolean takes(Call next) {
    return stage != Stage.RUN_ALONE || next.fusionOffer != Call.NO_OFFER;
  }

  @Override
  public void start(Call call) {
    this.call = call;
    if (stage != Stage.UNPACK) {
      Call started = stage == Stage.RUN_PACKED ? pack() : call;
      operation = operations.apply(started);
      operation.start(started);
    }
  }

  @Override
  public PollResult poll() {
    if (operation != null) {
      PollResult progress = operation.poll();
      if (progress != PollResult.DONE) {
        return progress;
      }
      operation = null;
    }
    if (stage == Stage.RUN_ALONE) {
      stage = call.fusionOffer == Call.NO_OFFER ? Stage.RUN_ALONE : Stage.RUN_PACKED;
    } else {
      unpack();
      stage = call.nextFusible == null ? Stage.RUN_ALONE : Stage.UNPACK;
    }
    return PollResult.DONE;
  }

  @Override
  public boolean awaits(int rank) {
    return operation != null && operation.awaits(rank);
  }

  /** Returns one call for this call and those after it. Each of its parts holds one of each. */
  private Call pack() {
    packed.reset(call.kind, call.type, call.op, call.peer);
    packed.signature = call.signature;
    packed.scalar = call.scalar;
    packed.isFused = true;
    unpackedBytes = 0;
    for (Call each = call; each != null; each = each.nextFusible) {
      packed.count += each.count;
    }
    int inputParts = call.kind.scatters() ? size : 1;
    HostBuffer input = call.send == null ? null : inputs.atLeast(inputParts * packed.bytes());
    packed.send = input;
    packed.recv = call.recv == null ? null : outputs.atLeast(outputParts() * packed.bytes());
    long offset = 0;
    for (Call each = call; each != null && input != null; each = each.nextFusible) {
      long bytes = each.bytes();
      for (int part = 0; part < inputParts && each.send instanceof HostBuffer send; part++) {
        SegmentCopy.copy(
            send.memory(), part * bytes, input.memory(), part * packed.bytes() + offset, bytes);
      }
      offset += bytes;
    }
    return packed;
  }

  private void unpack() {
    long bytes = call.bytes();
    if (packed.recv instanceof HostBuffer output && call.recv instanceof HostBuffer recv) {
      for (int part = 0; part < outputParts(); part++) {
        long offset = part * packed.bytes() + unpackedBytes;
        SegmentCopy.copy(output.memory(), offset, recv.memory(), part * bytes, bytes);
      }
    }
    unpackedBytes += bytes;
  }

  private int outputParts() {
    return call.kind.gathers() ? size : 1;
  }

  @Override
  public void close() {
    inputs.close();
    outputs.close();
  }
}
