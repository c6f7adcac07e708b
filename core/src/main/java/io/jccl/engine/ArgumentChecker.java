package io.jccl.engine;

import io.jccl.Buffer;
import io.jccl.DataType;
import io.jccl.ReduceOp;
import io.jccl.call.Call;
import io.jccl.call.CallKind;
import io.jccl.call.ReduceOpKind;
import io.jccl.cuda.GpuRank;
import io.jccl.cuda.NcclInterop;
import io.jccl.memory.AbstractBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Checks the arguments of one rank's calls and writes them into a {@link Call}. It touches no data.
 */
public final class ArgumentChecker {
  private final int rank;
  private final int size;
  private final @Nullable GpuRank gpu;

  public ArgumentChecker(int rank, int size, @Nullable GpuRank gpu) {
    this.rank = rank;
    this.size = size;
    this.gpu = gpu;
  }

  /**
   * Checks and fills in any call except an uneven all-to-all. If the call has no root or peer,
   * {@code peer} is 0. If it reduces nothing, {@code op} is {@code SUM}.
   */
  void fill(
      Call call,
      CallKind kind,
      @Nullable Buffer send,
      @Nullable Buffer recv,
      ReduceOp op,
      int peer) {
    if (peer < 0 || peer >= size) {
      String name = kind.isTransfer() ? "peer" : "root";
      throw invalid(kind, name + " is " + peer + "; expected a rank from 0 to " + (size - 1));
    }
    AbstractBuffer input = kind.usesSendBuffer(rank == peer) ? input(kind, send, "send") : null;
    AbstractBuffer output = kind.usesRecvBuffer(rank == peer) ? output(kind, recv, "recv") : null;
    AbstractBuffer anyBuffer = input != null ? input : output;
    call.reset(
        kind,
        anyBuffer == null ? DataType.INT8 : anyBuffer.type(),
        kind.reduces() ? op(kind, op) : ReduceOpKind.SUM,
        peer);
    if (input != null && output != null) {
      fillPair(call, input, output);
    } else if (anyBuffer != null) {
      call.count = anyBuffer.count();
      call.onGpu = anyBuffer.isOnGpu();
    }
    if (call.op == ReduceOpKind.PRE_MUL_SUM) {
      fillScalar(call, op);
    }
    call.send = input;
    call.recv = output;
  }

  void fillUneven(Call call, List<Buffer> send, List<Buffer> recv) {
    CallKind kind = CallKind.ALL_TO_ALL_UNEVEN;
    checkOnePerRank(send, "send");
    checkOnePerRank(recv, "recv");
    List<AbstractBuffer> parts = call.parts;
    parts.clear();
    for (int i = 0; i < 2 * size; i++) {
      AbstractBuffer part =
          i < size
              ? input(kind, send.get(i), "a part of send")
              : output(kind, recv.get(i - size), "a part of recv");
      parts.add(part);
      if (part.type() != parts.getFirst().type()) {
        throw invalid(kind, name(i) + " is " + part + "; expected " + parts.getFirst().type());
      }
      if (part.isOnGpu() != parts.getFirst().isOnGpu()) {
        String gpuBufferName = name(part.isOnGpu() ? i : 0);
        throw invalid(
            kind, gpuBufferName + " is in GPU memory; expected all buffers there or none");
      }
      for (int earlier = 0; i >= size && earlier < i; earlier++) {
        if (part.overlaps(parts.get(earlier))) {
          throw invalid(
              kind, name(i) + " overlaps " + name(earlier) + "; expected separate memory");
        }
      }
    }
    if (parts.get(rank).count() != parts.get(size + rank).count()) {
      throw invalid(
          kind,
          "%s is %s; expected %s, which this rank sends to itself"
              .formatted(name(size + rank), parts.get(size + rank), parts.get(rank)));
    }
    call.reset(kind, parts.getFirst().type(), ReduceOpKind.SUM, 0);
    call.onGpu = parts.getFirst().isOnGpu();
  }

  private void fillPair(Call call, AbstractBuffer send, AbstractBuffer recv) {
    CallKind kind = call.kind;
    if (send.type() != recv.type()) {
      throw invalid(kind, "send is " + send + " and recv is " + recv + "; expected one type");
    }
    if (send.isOnGpu() != recv.isOnGpu()) {
      String name = send.isOnGpu() ? "send" : "recv";
      throw invalid(kind, "only " + name + " is in GPU memory; expected both buffers or neither");
    }
    boolean gathers = kind == CallKind.ALL_GATHER || kind == CallKind.GATHER;
    boolean scatters = kind == CallKind.REDUCE_SCATTER || kind == CallKind.SCATTER;
    AbstractBuffer whole = gathers ? recv : send;
    AbstractBuffer part = gathers ? send : recv;
    int parts = gathers || scatters ? size : 1;
    if (whole.count() != part.count() * parts) {
      String expected = parts == 1 ? "the same length" : "%s to be %d times as long, %d elements";
      throw invalid(
          kind,
          "send is "
              + send
              + " and recv is "
              + recv
              + "; expected "
              + expected.formatted(gathers ? "recv" : "send", parts, part.count() * parts));
    }
    call.count = kind == CallKind.ALL_TO_ALL ? countPerRank(send) : part.count();
    call.onGpu = send.isOnGpu();
    call.inPlace = send.overlaps(recv);
    long expectedOffset = parts == 1 ? 0 : rank * part.bytes();
    if (call.inPlace && kind == CallKind.ALL_TO_ALL) {
      throw invalid(kind, "send and recv overlap; expected separate memory: it is never in place");
    }
    if (call.inPlace && part.start() - whole.start() != expectedOffset) {
      throw invalid(
          kind,
          "send and recv overlap, with %s at byte %d of %s; expected separate memory, or byte %d to be in place"
              .formatted(
                  gathers ? "send" : "recv",
                  part.start() - whole.start(),
                  gathers ? "recv" : "send",
                  expectedOffset));
    }
  }

  private long countPerRank(AbstractBuffer send) {
    long countPerRank = send.count() / size;
    if (countPerRank * size != send.count()) {
      throw invalid(CallKind.ALL_TO_ALL, "send is " + send + "; expected a multiple of " + size);
    }
    return countPerRank;
  }

  private static ReduceOpKind op(CallKind kind, @Nullable ReduceOp op) {
    if (op == null) {
      throw invalid(kind, "op is null; expected a ReduceOp");
    }
    return ReduceOpKind.of(op);
  }

  private static void fillScalar(Call call, ReduceOp op) {
    call.scalar = op.scalar();
    if (NcclInterop.isInMemory(call.scalar)) {
      if (!call.onGpu) {
        throw invalid(call.kind, "op has its scalar in GPU memory; expected buffers there too");
      }
    } else if (!call.type.isFloatingPoint()
        && (call.scalar != Math.rint(call.scalar) || Math.abs(call.scalar) >= 0x1p63)) {
      throw invalid(call.kind, "op is " + op + "; expected a whole scalar for " + call.type);
    }
  }

  private AbstractBuffer input(CallKind kind, @Nullable Buffer buffer, String name) {
    AbstractBuffer view = AbstractBuffer.of(buffer, kind.isTransfer() ? "data" : name);
    if (view.isOnGpu()) {
      if (gpu == null) {
        throw invalid(kind, name + " is in GPU memory; expected a Config with that device");
      }

      gpu.checkBuffer(view, name);
    }
    return view;
  }

  private AbstractBuffer output(CallKind kind, @Nullable Buffer buffer, String name) {
    AbstractBuffer view = input(kind, buffer, name);
    view.checkWritable(kind.isTransfer() ? "data" : name);
    return view;
  }

  private void checkOnePerRank(@Nullable List<Buffer> parts, String name) {
    if (parts == null || parts.size() != size) {
      String found = parts == null ? " is null" : " has " + parts.size() + " buffers";
      throw invalid(
          CallKind.ALL_TO_ALL_UNEVEN, name + found + "; expected " + size + ", one for each rank");
    }
  }

  private String name(int part) {
    return (part < size ? "send[" : "recv[") + part % size + "]";
  }

  private static IllegalArgumentException invalid(CallKind kind, String what) {
    return new IllegalArgumentException(kind + ": " + what);
  }
}
