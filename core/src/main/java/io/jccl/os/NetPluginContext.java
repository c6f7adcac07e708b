package io.jccl.os;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import io.jccl.os.NetPluginAbi.NetFunction;
import io.jccl.os.NetPluginAbi.NetProperty;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Calls a {@link NetPlugin} of any version, for one thread at a time. Comms, registrations and
 * requests are the plug-in's pointers. A function that fails throws a {@link JcclException}, and
 * those that move data allocate nothing.
 */
public final class NetPluginContext implements AutoCloseable {
  /** The size of the handle with which a sender finds a listener. */
  public static final int HANDLE_BYTES = 128;

  /** The result of {@link #test} for a request that is still in progress. */
  public static final int PENDING = -1;

  private static final int DEFAULT_TRAFFIC_CLASS = -1;

  /** The longest message, for versions that do not state one. */
  private static final int MAX_MESSAGE_BYTES = 1 << 30;

  private static final List<String> RESULT_NAMES =
      List.of(
          "ncclSuccess",
          "ncclUnhandledCudaError",
          "ncclSystemError",
          "ncclInternalError",
          "ncclInvalidArgument",
          "ncclInvalidUsage",
          "ncclRemoteError",
          "ncclInProgress");

  /** Calls any of the functions, each of which ignores the arguments beyond its own. */
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_INT,
                  Collections.nCopies(NetPluginAbi.MAX_PARAMETERS, JAVA_LONG)
                      .toArray(MemoryLayout[]::new)));

  private final NetPlugin plugin;
  private final MemorySegment[] functions;
  private final int[][] parameters;
  private final long[] arguments = new long[NetPluginAbi.MAX_PARAMETERS];

  /** The words that are passed by address. {@code zero} serves as a tag and a profiler handle. */
  private final MemorySegment words = Arena.ofAuto().allocate(JAVA_LONG, 8);

  private final long result = words.address();
  private final long data = result + 8;
  private final long size = result + 16;
  private final long registration = result + 24;
  private final long zero = result + 32;
  private final long offload = result + 40;
  private final long config = result + 48;

  private long context;

  private NetPluginContext(NetPlugin plugin) {
    this.plugin = plugin;
    functions =
        Arrays.stream(NetFunction.values())
            .map(function -> MemorySegment.ofAddress(plugin.addressOf(function)))
            .toArray(MemorySegment[]::new);
    parameters =
        Arrays.stream(NetFunction.values())
            .map(function -> function.parametersIn(plugin.version()))
            .toArray(int[][]::new);
    RawMemory.set(config, DEFAULT_TRAFFIC_CLASS);
  }

  /** Starts a plug-in, which a process does once. It runs for as long as this context is open. */
  public static NetPluginContext start(NetPlugin plugin) {
    try (FaultHandlers _ = new FaultHandlers()) {
      return new NetPluginContext(plugin).init(0);
    } finally {
      UpcallGuard.closeAtExit();
    }
  }

  /** Opens a context of a plug-in that has started. {@code commId} is the same on all ranks. */
  public static NetPluginContext open(NetPlugin plugin, long commId) {
    NetPluginContext opened = new NetPluginContext(plugin);
    return NetPluginAbi.hasContexts(plugin.version()) ? opened.init(commId) : opened;
  }

  private NetPluginContext init(long commId) {
    context =
        call(
            NetFunction.INIT,
            result,
            commId,
            config,
            NetPluginLogger.FUNCTION,
            NetPluginLogger.NO_PROFILER);
    return this;
  }

  public List<NetDevice> devices() {
    int count = (int) call(NetFunction.DEVICES, result);
    return IntStream.range(0, count).mapToObj(this::device).toList();
  }

  private NetDevice device(int index) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment properties = arena.allocate(NetProperty.STRUCT_BYTES, 8);
      call(NetFunction.GET_PROPERTIES, index, properties.address());
      return new NetDevice(
          index,
          NetPlugin.textAt(get(properties, NetProperty.NAME), "unnamed"),
          NetPlugin.textAt(get(properties, NetProperty.PCI_PATH), ""),
          (int) get(properties, NetProperty.PTR_SUPPORT),
          (int) get(properties, NetProperty.SPEED),
          get(properties, NetProperty.DEVICE_TYPE) != 0,
          Math.min(
              limit(get(properties, NetProperty.MAX_P2P_BYTES)),
              limit(get(properties, NetProperty.MAX_COLL_BYTES))));
    }
  }

  /** Returns a property, or 0 if the plug-in's version lacks it. */
  private long get(MemorySegment properties, NetProperty property) {
    int offset = property.offsetIn(plugin.version());
    if (offset < 0) {
      return 0;
    }
    return property.bytes == Long.BYTES
        ? properties.get(JAVA_LONG, offset)
        : properties.get(JAVA_INT, offset);
  }

  private static int limit(long statedBytes) {
    return statedBytes <= 0 ? MAX_MESSAGE_BYTES : (int) Math.min(statedBytes, MAX_MESSAGE_BYTES);
  }

  /** Starts to listen for one sender, fills {@code handle} for it, and returns the listener. */
  public long listen(NetDevice device, MemorySegment handle) {
    return call(NetFunction.LISTEN, context, device.index(), handle.address(), result);
  }

  /**
   * Returns a send comm, or 0 if the call must be repeated. It must then get the same {@code
   * handle} again, in which plug-ins keep their progress.
   */
  public long connect(NetDevice device, MemorySegment handle) {
    RawMemory.set(offload, 0);
    return call(
        NetFunction.CONNECT, context, device.index(), config, handle.address(), result, offload);
  }

  /** Returns a receive comm, or 0 if the call must be repeated. */
  public long accept(long listener) {
    RawMemory.set(offload, 0);
    return call(NetFunction.ACCEPT, listener, result, offload);
  }

  /** Registers memory of a {@link NetDevice#HOST_MEMORY kind}. The result may be 0. */
  public long register(long comm, long address, long bytes, int memoryKind) {
    return call(NetFunction.REG_MR, comm, address, bytes, memoryKind, result);
  }

  /** Registers GPU memory by a dma-buf descriptor for exactly that range. */
  public long registerDmaBuf(long comm, long address, long bytes, int dmaBuf) {
    return call(
        NetFunction.REG_MR_DMA_BUF, comm, address, bytes, NetDevice.GPU_MEMORY, 0, dmaBuf, result);
  }

  public void deregister(long comm, long registered) {
    call(NetFunction.DEREG_MR, comm, registered);
  }

  /** Starts to send a message. Returns the request, or 0 if the call must be repeated. */
  public long send(long comm, long address, int bytes, long registered) {
    return call(NetFunction.ISEND, comm, address, bytes, 0, registered, 0, result, 0);
  }

  /** Starts to receive a message of at most {@code bytes}. Returns a result like {@link #send}. */
  public long receive(long comm, long address, int bytes, long registered) {
    setRange(address, bytes, registered);
    return call(NetFunction.IRECV, comm, 1, data, size, zero, registration, zero, result);
  }

  /** Starts to make received data visible to the GPU. Returns the request, or 0 if it is done. */
  public long flush(long comm, long address, int bytes, long registered) {
    setRange(address, bytes, registered);
    return call(NetFunction.IFLUSH, comm, 1, data, size, registration, result, 0, 0);
  }

  private void setRange(long address, int bytes, long registered) {
    RawMemory.set(data, address);
    RawMemory.set(size, bytes);
    RawMemory.set(registration, registered);
  }

  /**
   * Returns {@link #PENDING}, or the length of a complete request's message. That frees the
   * request. Many plug-ins move data only during this call.
   */
  public int test(long request) {
    RawMemory.set(size, 0);
    boolean isDone = call(NetFunction.TEST, request, result, size, 0, 0, 0, 0, 0) != 0;
    return isDone ? Math.max(0, (int) RawMemory.get(size)) : PENDING;
  }

  public void closeComm(long comm, boolean sends) {
    call(sends ? NetFunction.CLOSE_SEND : NetFunction.CLOSE_RECV, comm);
  }

  public void closeListener(long listener) {
    call(NetFunction.CLOSE_LISTEN, listener);
  }

  @Override
  public void close() {
    if (plugin.addressOf(NetFunction.FINALIZE) != 0) {
      call(NetFunction.FINALIZE, context);
    }
  }

  private long call(NetFunction function, long... given) {
    long[] all = Arrays.copyOf(given, NetPluginAbi.MAX_PARAMETERS);
    return call(function, all[0], all[1], all[2], all[3], all[4], all[5], all[6], all[7]);
  }

  /**
   * Takes the arguments of all versions, and passes those of the plug-in's version. Returns what
   * the function has stored at {@link #result}.
   */
  private long call(
      NetFunction function, long a, long b, long c, long d, long e, long f, long g, long h) {
    arguments[0] = a;
    arguments[1] = b;
    arguments[2] = c;
    arguments[3] = d;
    arguments[4] = e;
    arguments[5] = f;
    arguments[6] = g;
    arguments[7] = h;
    RawMemory.set(result, 0);
    int status = invoke(function, parameters[function.ordinal()]);
    if (status != 0) {
      boolean isKnown = status > 0 && status < RESULT_NAMES.size();
      throw Errors.system(
          "%s returned %s%s"
              .formatted(
                  function,
                  isKnown ? RESULT_NAMES.get(status) : status,
                  NetPluginLogger.takeWarnings()));
    }
    return RawMemory.get(result);
  }

  private int invoke(NetFunction function, int[] kept) {
    MemorySegment address = functions[function.ordinal()];
    if (address.address() == 0) {
      throw Errors.system("the plug-in has no " + function);
    }
    if (UpcallGuard.isExiting()) {
      return 0; // The plug-in may have freed its state. To the caller, nothing progresses.
    }
    try {
      return (int)
          CALL.invokeExact(
              address,
              arguments[kept[0]],
              arguments[kept[1]],
              arguments[kept[2]],
              arguments[kept[3]],
              arguments[kept[4]],
              arguments[kept[5]],
              arguments[kept[6]],
              arguments[kept[7]]);
    } catch (Throwable t) {
      throw Errors.internal("calling the plug-in's " + function + " failed", t);
    }
  }
}
