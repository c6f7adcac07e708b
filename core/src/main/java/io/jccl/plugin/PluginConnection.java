package io.jccl.plugin;

import static java.util.Objects.requireNonNull;

import io.jccl.JcclException;
import io.jccl.net.Connection;
import io.jccl.net.Frame;
import io.jccl.net.Frame.FrameKind;
import io.jccl.os.Errors;
import io.jccl.os.NetDevice;
import io.jccl.os.NetPluginContext;
import io.jccl.wait.MonotonicClock;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.channels.Selector;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * One end of a one-way connection through a plug-in, from its set-up to its close.
 *
 * <p>A TCP socket accompanies it. On that, the receiver sends its listener's handle, either end
 * reports a plug-in's error, and a hang-up shows that the peer has gone.
 *
 * <p>Plug-ins take it for an abort if a comm is closed with requests in flight, and a receiver
 * always has some. So when either end closes, each tells the other how many messages it has begun,
 * and the sender adds empty ones until both have completed the same number.
 *
 * <p>The plug-in's context is the lock that guards all connections that use it.
 */
abstract sealed class PluginConnection permits PluginSender, PluginReceiver, PluginFifo {
  private static final Duration CONNECT_LIMIT = Duration.ofSeconds(60);

  /** The time allowed for the last completions, which may follow the hang-up. */
  private static final long LATE_COMPLETION_NANOS = 100_000_000;

  private static final String PEER_HAS_GONE = "has closed its communicator or died";

  final NetPluginContext context;
  final boolean sends;
  private final PluginRoute route;
  private final Connection socket;
  private final MemorySegment handle = Arena.ofAuto().allocate(NetPluginContext.HANDLE_BYTES, 8);
  private long listener;
  private boolean hasStarted;
  private boolean hasPeersOffer;
  private long offeredAt;
  private @Nullable PluginComm comm;

  /** The length of the longest message that both ends take. */
  private int messageBytes;

  /** How many messages each end had begun when it learned of the close, or -1 before that. */
  private long ownCount = -1;

  private long peerCount = -1;

  private boolean hasHungUp;
  private long hungUpAt;
  private @Nullable String fault;
  private boolean peerKnowsFault;

  PluginConnection(
      NetPluginContext context, PluginRoute route, Connection socket, boolean sends, int maxBytes) {
    this.context = context;
    this.route = route;
    this.socket = socket;
    this.sends = sends;
    messageBytes = Math.min(maxBytes, route.device().maxMessageBytes());
  }

  /** Tests and posts requests. */
  abstract void advance(PluginComm open);

  /** Stops beginning messages, and returns how many have been begun. */
  long stop() {
    return comm == null ? 0 : comm.posted();
  }

  /** Returns whether this end has nothing more to give or take, once the connection has ended. */
  abstract boolean isExhausted();

  /**
   * Allocates and registers what the connection needs next. Only the plug-in's thread does that.
   */
  abstract void prepareInBackground(PluginComm open);

  /** Returns the name of the transport, for the log. */
  public final String transportName(boolean usesGpuMemory) {
    return route.name(usesGpuMemory);
  }

  final int messageBytes() {
    return messageBytes;
  }

  /** Returns the comm, or null before it is connected and after an error. */
  final @Nullable PluginComm workingComm() {
    return fault == null ? comm : null;
  }

  final long completed() {
    return comm == null ? 0 : comm.completed();
  }

  final int lengthOf(long message) {
    return requireNonNull(comm).lengthOf(message);
  }

  final long ownCount() {
    return ownCount;
  }

  final boolean isEnding() {
    return ownCount >= 0;
  }

  /** Returns how many messages the connection has in all, as far as is known, once it is ending. */
  final long finalCount() {
    return Math.max(ownCount, peerCount);
  }

  /** Advances the connection if it works, and records a plug-in's error. */
  final void tryAdvance() {
    try {
      if (comm != null && fault == null) {
        advance(comm);
      }
    } catch (JcclException e) {
      fail(e);
    }
  }

  final void fail(JcclException error) {
    fault = fault != null ? fault : route.describeFault(error);
  }

  /** Records the link as lost if it will never progress. Follows a poll that moved nothing. */
  final void reportLoss() {
    if (fault != null) {
      route.recordLoss(fault);
    } else if ((isEnding() && isExhausted()) || isAbandoned()) {
      route.recordLoss(PEER_HAS_GONE);
    }
  }

  private boolean isAbandoned() {
    return hasHungUp && MonotonicClock.nanoTime() - hungUpAt > LATE_COMPLETION_NANOS;
  }

  /** Takes the next steps on the plug-in's thread. Returns whether a request has moved. */
  final boolean poll() {
    long before = progress();
    try {
      if (comm == null && fault == null && !hasHungUp) {
        setUp();
      }
      if (comm != null && fault == null) {
        prepareInBackground(comm);
        advance(comm);
      }
    } catch (RuntimeException | OutOfMemoryError e) {
      fail(e instanceof JcclException known ? known : Errors.internal(e.toString(), e));
    }
    if (fault != null && !peerKnowsFault) {
      peerKnowsFault = true;
      String text = Frame.truncate(fault);
      socket.post(new Frame(FrameKind.PLUGIN_FAULT, out -> out.writeUTF(text)));
    }
    if (!sends && !hasHungUp && hasCompletedAll()) {
      hangUp();
    }
    return progress() != before;
  }

  /** Returns a number that changes whenever a request is posted or completes. */
  final long progress() {
    return comm == null ? -1 : comm.posted() + comm.completed();
  }

  /**
   * Takes the next step towards a comm. Each end offers the other its longest message and a handle.
   * Only the receiver's handle means anything, so the receiver offers once it listens.
   */
  private void setUp() {
    NetDevice device = route.device();
    if (!hasStarted) {
      hasStarted = true;
      listener = sends ? 0 : context.listen(device, handle);
      socket.post(new Frame(FrameKind.PLUGIN_OFFER, this::writeOffer));
    }
    if (!hasPeersOffer) {
      return;
    }
    long opened = sends ? context.connect(device, handle) : context.accept(listener);
    if (opened != 0) {
      comm = new PluginComm(context, opened, sends);
      closeListener();
    } else if (MonotonicClock.nanoTime() - offeredAt > CONNECT_LIMIT.toNanos()) {
      throw Errors.system("no connection was made in " + CONNECT_LIMIT.toSeconds() + " s");
    }
  }

  private void writeOffer(DataOutput out) throws IOException {
    out.writeInt(messageBytes);
    out.write(handle.toArray(ValueLayout.JAVA_BYTE));
  }

  private void readOffer(DataInput in) throws IOException {
    messageBytes = Math.clamp(in.readInt(), 1, messageBytes);
    if (sends) {
      byte[] bytes = new byte[NetPluginContext.HANDLE_BYTES];
      in.readFully(bytes);
      handle.copyFrom(MemorySegment.ofArray(bytes));
    }
    hasPeersOffer = true;
    offeredAt = MonotonicClock.nanoTime();
  }

  private void closeListener() {
    long open = listener;
    listener = 0;
    if (open != 0) {
      context.closeListener(open);
    }
  }

  /** Has the selector's thread read what the peer sends on the socket. */
  final void register(Selector selector) {
    try {
      socket.register(selector, this::readSocket);
    } catch (IOException e) {
      hangUp();
    }
  }

  private void readSocket() {
    try {
      socket.flush();
      for (Frame frame = socket.next(); frame != null; frame = socket.next()) {
        onFrame(frame);
      }
    } catch (IOException e) {
      hangUp();
    }
  }

  private void onFrame(Frame frame) throws IOException {
    DataInput fields = frame.fields();
    switch (frame.kind()) {
      case PLUGIN_OFFER -> readOffer(fields);
      case PLUGIN_END -> {
        end();
        peerCount = fields.readLong();
      }
      case PLUGIN_FAULT -> {
        fault = fault != null ? fault : fields.readUTF();
        peerKnowsFault = true;
      }
      default -> throw frame.unexpected();
    }
  }

  private void hangUp() {
    hasHungUp = true;
    hungUpAt = MonotonicClock.nanoTime();
    socket.close();
  }

  /** Starts to end the connection, unless that has begun. */
  final void end() {
    if (!isEnding()) {
      ownCount = stop();
      socket.post(new Frame(FrameKind.PLUGIN_END, out -> out.writeLong(ownCount)));
    }
  }

  final boolean hasCompletedAll() {
    return peerCount >= 0 && comm != null && comm.completed() == finalCount();
  }

  /**
   * Returns whether an ending connection can be closed. A sender waits for the receiver to hang up,
   * since a complete send may still be in the plug-in's own buffers.
   */
  final boolean canClose() {
    return comm == null || fault != null || (hasHungUp && hasCompletedAll()) || isAbandoned();
  }

  final void close() {
    socket.close();
    try (PluginComm _ = comm) {
      closeListener();
    }
  }
}
