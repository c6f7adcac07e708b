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
 * offer turns out to be that of all ranks, the next call packs the inputs of all the covered calls,
 * runs one collective on them, and unpacks the results. The others are then done when they start.
 */
public final class FusedCalls implements Operation, AutoCloseable {
  private final Function<Call, Operation> operations;
  private final int size;
  private final GrowableBuffer inputs = new GrowableBuffer(Region::local);
  private final GrowableBuffer outputs = new GrowableBuffer(Region::local);
  private final Call packed = new Call();

  private Call call = packed;

  /** The operation that executes the call, or null if its result is already there. */
  private @Nullable Operation operation;

  /** Whether an offer that all ranks made covers the next collective. */
  private boolean coversNext;

  private boolean isPacked; // in this call
  private boolean hasResults; // of the covered calls

  /** {@code operations} selects the operation for a call that runs as usual. */
  public FusedCalls(Function<Call, Operation> operations, int size) {
    this.operations = operations;
    this.size = size;
  }

  /** Whether this operation must execute the rank's next collective, which is {@code next}. */
  public boolean takes(Call next) {
    return coversNext || next.fusionOffer != Call.NO_OFFER;
  }

  @Override
  public void start(Call call) {
    this.call = call;
    if (hasResults) {
      operation = null;
      return;
    }
    isPacked = coversNext;
    Call started = isPacked ? pack() : call;
    operation = operations.apply(started);
    operation.start(started);
  }

  @Override
  public PollResult poll() {
    PollResult progress = operation == null ? PollResult.DONE : operation.poll();
    if (progress == PollResult.DONE) {
      if (isPacked) {
        isPacked = false;
        unpack();
      }
      hasResults = coversNext && call.nextFusible != null;
      coversNext = coversNext ? hasResults : call.fusionOffer != Call.NO_OFFER;
    }
    return progress;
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
    int parts = outputParts();
    long offset = 0;
    for (Call each = call;
        each != null && packed.recv instanceof HostBuffer output;
        each = each.nextFusible) {
      long bytes = each.bytes();
      for (int part = 0; part < parts && each.recv instanceof HostBuffer recv; part++) {
        SegmentCopy.copy(
            output.memory(), part * packed.bytes() + offset, recv.memory(), part * bytes, bytes);
      }
      offset += bytes;
    }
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
