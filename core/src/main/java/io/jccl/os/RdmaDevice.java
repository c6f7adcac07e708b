package io.jccl.os;

import static io.jccl.os.VerbsAbi.IBV_ACCESS_LOCAL_WRITE;
import static io.jccl.os.VerbsAbi.IBV_ACCESS_RELAXED_ORDERING;
import static io.jccl.os.VerbsAbi.IBV_ACCESS_REMOTE_READ;
import static io.jccl.os.VerbsAbi.IBV_ACCESS_REMOTE_WRITE;

import io.jccl.os.RdmaPort.Gid;
import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import java.io.File;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** An open RDMA device, with a protection domain and a completion channel. */
public final class RdmaDevice implements AutoCloseable {
  /** The kernel's interface has only 16 bits for the length of the table's buffer. */
  private static final int MAX_GIDS = 0xffff / Struct.IBV_GID_ENTRY.bytes;

  /** A memory region ({@code ibv_mr}), which the device may access until it is closed. */
  public record Registration(long handle, int localKey, int remoteKey, boolean isOnGpu)
      implements AutoCloseable {
    @Override
    public void close() {
      Ibv.IBV_DEREG_MR.call(handle);
    }
  }

  /** The event that a port has gone down or come up. Port 0 stands for all ports. */
  public record PortEvent(int port, boolean isUp, String description) {}

  final long context;
  long domain;
  long channel;
  private final String name;
  private int orderingFlag;

  private RdmaDevice(String name, long context) {
    this.name = name;
    this.context = context;
  }

  /**
   * Returns the names of the kernel's devices. It reads sysfs as libibverbs would, without loading
   * that library.
   */
  public static List<String> names() {
    String sysfs = Objects.requireNonNullElse(System.getenv("SYSFS_PATH"), "/sys");
    String[] names = new File(sysfs, "class/infiniband").list();
    return names == null ? List.of() : Arrays.stream(names).sorted().toList();
  }

  public static RdmaDevice open(String name) {
    RdmaDevice device = new RdmaDevice(name, openContext(name));
    try {
      device.domain = Ibv.IBV_ALLOC_PD.callForPointer("use " + name, device.context);
      device.channel = Ibv.IBV_CREATE_COMP_CHANNEL.callForPointer("watch " + name, device.context);
      return device;
    } catch (RuntimeException e) {
      device.close();
      throw e;
    }
  }

  private static long openContext(String name) {
    // After a fork, as for PyTorch's data loaders, an old kernel may give this process copies of
    // its registered pages, which the adapter never sees. ibv_fork_init prevents that. It fails
    // only if another library has already registered memory, and then nothing can be done.
    Ibv.IBV_FORK_INIT.call();
    long list = Ibv.IBV_GET_DEVICE_LIST.callForPointer("list the RDMA devices", 0);
    try {
      for (long at = list; RawMemory.get(at) != 0; at += Long.BYTES) {
        if (Ibv.IBV_GET_DEVICE_NAME.callForString(RawMemory.get(at)).equals(name)) {
          return Ibv.IBV_OPEN_DEVICE.callForPointer("open " + name, RawMemory.get(at));
        }
      }
      throw Errors.system(
          "the kernel has %s, but libibverbs does not; install its driver (on Debian, ibverbs-providers), and give a container /dev/infiniband"
              .formatted(name));
    } finally {
      Ibv.IBV_FREE_DEVICE_LIST.call(list);
    }
  }

  public List<RdmaPort> ports() {
    try (Arena arena = Arena.ofConfined()) {
      long attributes = Struct.IBV_DEVICE_ATTR.allocate(arena);
      Ibv.IBV_QUERY_DEVICE.callChecked("examine " + name, context, attributes);
      Map<Integer, List<Gid>> gids = gids(arena);
      return IntStream.rangeClosed(1, Field.PORT_COUNT.getInt(attributes))
          .mapToObj(number -> port(arena, number, gids.getOrDefault(number, List.of())))
          .toList();
    }
  }

  private Map<Integer, List<Gid>> gids(Arena arena) {
    Struct struct = Struct.IBV_GID_ENTRY;
    long table = struct.allocate(arena, MAX_GIDS);
    int count = (int) Ibv._IBV_QUERY_GID_TABLE.call(context, table, MAX_GIDS, 0, struct.bytes);
    if (count < 0) {
      throw Ibv._IBV_QUERY_GID_TABLE.failure(-count, "read the addresses of " + name);
    }
    Map<Integer, List<Gid>> gids = new HashMap<>();
    for (int i = 0; i < count; i++) {
      long entry = struct.at(table, i);
      int roce =
          switch (Field.GID_TYPE.getInt(entry)) {
            case VerbsAbi.IBV_GID_TYPE_ROCE_V1 -> 1;
            case VerbsAbi.IBV_GID_TYPE_ROCE_V2 -> 2;
            default -> 0;
          };
      gids.computeIfAbsent(Field.GID_PORT.getInt(entry), _ -> new ArrayList<>())
          .add(
              new Gid(
                  Field.GID_INDEX.getInt(entry),
                  roce,
                  Long.reverseBytes(Field.GID_PREFIX.get(entry)),
                  Long.reverseBytes(Field.GID_ID.get(entry))));
    }
    return gids;
  }

  private RdmaPort port(Arena arena, int number, List<Gid> gids) {
    long attributes = Struct.IBV_PORT_ATTR.allocate(arena);
    Ibv.IBV_QUERY_PORT.callChecked("examine " + name + ":" + number, context, number, attributes);
    boolean isEthernet = Field.PORT_LAYER.getInt(attributes) == VerbsAbi.IBV_LINK_LAYER_ETHERNET;
    return new RdmaPort(
        name,
        number,
        Ibv.IBV_PORT_STATE_STR.callForString(Field.PORT_STATE.getInt(attributes)),
        Field.PORT_STATE.getInt(attributes) == VerbsAbi.IBV_PORT_ACTIVE,
        isEthernet,
        lanes(Field.PORT_WIDTH.getInt(attributes))
            * laneMegabits(Field.PORT_SPEED.getInt(attributes)),
        Field.PORT_LID.getInt(attributes),
        Field.PORT_MTU.getInt(attributes),
        Field.PORT_PKEYS.getInt(attributes),
        isEthernet || (Field.PORT_FLAGS.getInt(attributes) & VerbsAbi.IBV_QPF_GRH_REQUIRED) != 0,
        gids);
  }

  private static int lanes(int width) {
    return switch (width) {
      case 2 -> 4;
      case 4 -> 8;
      case 8 -> 12;
      case 16 -> 2;
      default -> 1;
    };
  }

  private static int laneMegabits(int speed) {
    return switch (speed) {
      case 2 -> 5_000;
      case 4, 8 -> 10_000;
      case 16 -> 14_000;
      case 32 -> 25_000;
      case 64 -> 50_000;
      case 128 -> 100_000;
      default -> 2_500;
    };
  }

  /**
   * Sets whether the device's writes to memory that is registered from now on may overtake each
   * other on the bus. A completion, or a read from the memory, still follows all earlier writes. So
   * data may be used only after one of these, and never because a later word has arrived. A driver
   * that lacks relaxed ordering ignores the request.
   */
  public void allowRelaxedOrdering(boolean isAllowed) {
    orderingFlag = isAllowed ? IBV_ACCESS_RELAXED_ORDERING : 0;
  }

  /** Registers host memory. Peers can write to it only if it {@code isTarget}. */
  public Registration register(long address, long bytes, boolean isTarget) {
    int access = orderingFlag | (isTarget ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0);
    return registrationOf(
        Ibv.IBV_REG_MR_IOVA2.callForPointer(
            purpose(bytes), domain, address, bytes, address, access),
        false);
  }

  /** Registers GPU memory by its dma-buf descriptor or, if that is negative, as peer memory. */
  public Registration registerGpu(long address, long bytes, int dmaBuf) {
    int access =
        orderingFlag | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    return registrationOf(
        dmaBuf < 0
            ? Ibv.IBV_REG_MR_IOVA2.callForPointer(
                purpose(bytes), domain, address, bytes, address, access)
            : Ibv.IBV_REG_DMABUF_MR.callForPointer(
                purpose(bytes), domain, 0, bytes, address, dmaBuf, access),
        true);
  }

  private String purpose(long bytes) {
    return "register " + Math.ceilDiv(bytes, 1024) + " KB with " + name;
  }

  private static Registration registrationOf(long region, boolean isOnGpu) {
    return new Registration(
        region, Field.LOCAL_KEY.getInt(region), Field.REMOTE_KEY.getInt(region), isOnGpu);
  }

  /** Returns a function of the provider, from the context's function table. */
  MemorySegment function(Field entry) {
    return MemorySegment.ofAddress(entry.get(context));
  }

  /** Returns the descriptor that is readable when {@link #takeCompletionEvent} would not block. */
  public int completionEventFd() {
    return Field.CHANNEL_FD.getInt(channel);
  }

  /** Reads and acknowledges the event that an armed completion queue has a completion. */
  public void takeCompletionEvent() {
    try (Arena arena = Arena.ofConfined()) {
      long queue = arena.allocate(2 * Long.BYTES, Long.BYTES).address();
      if ((int) Ibv.IBV_GET_CQ_EVENT.call(channel, queue, queue + Long.BYTES) != 0) {
        throw Errors.system(name + " has gone");
      }
      Ibv.IBV_ACK_CQ_EVENTS.call(RawMemory.get(queue), 1);
    }
  }

  /** Returns the descriptor that is readable when {@link #takePortEvent} would not block. */
  public int asyncEventFd() {
    return Field.ASYNC_FD.getInt(context);
  }

  /**
   * Reads and acknowledges an asynchronous event. Returns null unless it concerns a port or the
   * whole device: the other events that matter also show as completions.
   */
  public @Nullable PortEvent takePortEvent() {
    try (Arena arena = Arena.ofConfined()) {
      long event = Struct.IBV_ASYNC_EVENT.allocate(arena);
      if ((int) Ibv.IBV_GET_ASYNC_EVENT.call(context, event) != 0) {
        throw Errors.system(name + " has gone");
      }
      Ibv.IBV_ACK_ASYNC_EVENT.call(event);
      int type = Field.EVENT_TYPE.getInt(event);
      String description = Ibv.IBV_EVENT_TYPE_STR.callForString(type);
      return switch (type) {
        case VerbsAbi.IBV_EVENT_DEVICE_FATAL -> new PortEvent(0, false, description);
        case VerbsAbi.IBV_EVENT_PORT_ERR, VerbsAbi.IBV_EVENT_PORT_ACTIVE ->
            new PortEvent(
                Field.EVENT_PORT.getInt(event),
                type == VerbsAbi.IBV_EVENT_PORT_ACTIVE,
                description);
        default -> null;
      };
    }
  }

  /** Closes the device. Its queues and registrations must be closed first. */
  @Override
  public void close() {
    if (channel != 0) {
      Ibv.IBV_DESTROY_COMP_CHANNEL.call(channel);
    }
    if (domain != 0) {
      Ibv.IBV_DEALLOC_PD.call(domain);
    }
    Ibv.IBV_CLOSE_DEVICE.call(context);
  }
}
