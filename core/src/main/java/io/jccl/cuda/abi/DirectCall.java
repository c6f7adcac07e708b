package io.jccl.cuda.abi;

import static io.jccl.cuda.abi.Structs.DIRECT_CALL;

/** One rank's part in a direct collective, as the kernels take it. Instances are reused. */
public final class DirectCall {
  private static final int INFO = DIRECT_CALL.offset("info");
  private static final int OPERANDS = DIRECT_CALL.offset("operands");
  private static final int PLAN = DIRECT_CALL.offset("plan");
  private static final int SEND_HANDLE = DIRECT_CALL.offset("sendHandle");
  private static final int RECV_HANDLE = DIRECT_CALL.offset("recvHandle");
  private static final int FIRST_CHANNEL = DIRECT_CALL.offset("firstChannel");

  public final CallInfo info = new CallInfo();
  public final CallOperands operands = new CallOperands();
  public final DirectPlan plan = new DirectPlan();

  /** The buffers' {@link BufferHandle}s. */
  public long sendHandle;

  public long recvHandle;
  public int firstChannel;

  /** Writes the call with its own plan, or with that of a fused launch. */
  public void writeTo(StructWriter to, int at, DirectPlan chosenPlan) {
    info.writeTo(to, at + INFO);
    operands.writeTo(to, at + OPERANDS);
    chosenPlan.writeTo(to, at + PLAN);
    to.putLong(at + SEND_HANDLE, sendHandle);
    to.putLong(at + RECV_HANDLE, recvHandle);
    to.putInt(at + FIRST_CHANNEL, firstChannel);
  }
}
