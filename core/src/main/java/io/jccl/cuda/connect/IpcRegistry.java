package io.jccl.cuda.connect;

import static io.jccl.cuda.connect.ExportedAllocation.ExportState.MAPPED;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.UNEXPOSED;
import static io.jccl.cuda.connect.ExportedAllocation.ExportState.UNUSABLE;

import io.jccl.JcclException;
import io.jccl.cuda.abi.BufferHandle;
import io.jccl.cuda.connect.IpcMessageRouter.IpcTopic;
import io.jccl.cuda.driver.AllocationQuery;
import io.jccl.cuda.driver.DeviceRegion;
import io.jccl.cuda.driver.LegacyIpc;
import io.jccl.memory.Allocation;
import io.jccl.memory.CleanupStack;
import io.jccl.peers.LocalMessage;
import io.jccl.peers.LocalPeers;
import io.jccl.settings.LogSubsystem;
import io.jccl.settings.Settings;
import io.jccl.wait.Polling;
import io.jccl.wait.Threads;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Exposes users' buffers between the processes of one machine, without being asked.
 *
 * <p>Frameworks keep their allocations for a whole job. So an allocation that calls keep using is
 * offered to all local peers, and calls stage until all of them have mapped it. A background thread
 * offers, maps and unmaps, so an eager call never waits for that. Every call asks CUDA for its
 * allocation's id, so a reused address is never taken for the memory that was there before.
 */
public final class IpcRegistry implements BufferRegistry {
  private static final long BUSY_PERIOD_MILLIS = 10;
  private static final long IDLE_PERIOD_MILLIS = 1000;

  /** How long a capture or a registration waits for the peers' threads to map an allocation. */
  private static final long MAPPING_NANOS = 1_000_000_000;

  /**
   * Exposing an allocation blocks launches for a few hundred microseconds, in the driver. Staging
   * this many bytes loses about as much, if each call also counts as {@code STAGED_CALL_BYTES}.
   */
  private static final long EXPOSING_BYTES = 256 << 20;

  private static final long STAGED_CALL_BYTES = 1 << 20;

  private static final int WARM_UP_LOOKUPS = 500;
  private static final int MAX_ALLOCATIONS = 4 * BufferHandle.ENTRIES;

  /** A message from a local peer or, with none, a request to scan. */
  private record IpcEvent(int localRank, @Nullable LocalMessage message) {}

  private static final IpcEvent SCAN = new IpcEvent(0, null);

  private final GpuInitContext context;
  private final LocalPeers localPeers;
  private final List<GpuPeerInfo> localInfos;
  private final boolean allowsLegacy;
  private final MappingTable table;
  private final Map<Long, ExportedAllocation> allocations = new ConcurrentHashMap<>();

  /** Spares the calling thread the boxing of an id. */
  private final @Nullable ExportedAllocation[] recent =
      new ExportedAllocation[BufferHandle.ENTRIES];

  private long groups;

  private final BlockingQueue<IpcEvent> inbox = new LinkedBlockingQueue<>();
  private @Nullable Thread thread;
  private volatile boolean stopped;

  /** The peers' memory, by the address of its entry. Only the background thread uses it. */
  private final Map<Long, DeviceRegion> mappings = new HashMap<>();

  public IpcRegistry(GpuInitContext context, List<GpuPeerInfo> localInfos, CleanupStack cleanup) {
    this.context = context;
    this.localInfos = localInfos;
    localPeers = context.peers().localPeers();
    allowsLegacy = context.settings().get(Settings.LEGACY_CUDA_REGISTER);
    table = new MappingTable(context.gpu(), localPeers.size(), cleanup);
    cleanup.add(this::free);
    if (allowsLegacy) {
      Threads.daemon("jccl-gpu-ipc-link", LegacyIpc::link).start();
    }
  }

  @Override
  public boolean needsExportableMemory() {
    return true;
  }

  @Override
  public long mappingsOf(int localRank) {
    return table.addressOf(localRank, 0);
  }

  @Override
  public long tableBytes() {
    return table.region.bytes;
  }

  @Override
  public long handleOf(long address, long bytes, @Nullable Consumer<Allocation> graph) {
    long id = AllocationQuery.forThisThread().idOf(address);
    int slot = (int) (id % recent.length);
    ExportedAllocation allocation = recent[slot];
    if (allocation == null
        || allocation.id != id
        || (allocation.state != MAPPED && allocation.state != UNUSABLE)) {
      allocation = find(id, address);
      recent[slot] = allocation;
      if (allocation != null
          && graph == null
          && isWorthExposing(allocation, bytes)
          && allocation.state == UNEXPOSED
          && allocation.want()) {
        inbox.add(SCAN);
      }
    }
    if (allocation == null || !allocation.contains(address, bytes)) {
      return BufferHandle.NONE;
    }
    if (!allocation.isUsed) {
      allocation.isUsed = true;
    }
    if (graph != null) {
      graph.accept(pinAndAwait(allocation));
    }
    return allocation.state == MAPPED
        ? BufferHandle.of(allocation.entry, address - allocation.start)
        : BufferHandle.NONE;
  }

  /**
   * Counts a staged call. The user's own allocations must also have been used by an earlier group,
   * and a single call is a group of one.
   */
  private boolean isWorthExposing(ExportedAllocation allocation, long bytes) {
    if (allocation.firstGroup < 0) {
      allocation.firstGroup = groups;
    }
    allocation.stagedBytes += STAGED_CALL_BYTES + bytes;
    return allocation.stagedBytes >= EXPOSING_BYTES
        && (allocation.own != null || allocation.firstGroup != groups);
  }

  @Override
  public void endGroup() {
    groups++;
  }

  @Override
  public Runnable register(long address, long bytes) {
    ExportedAllocation allocation = find(AllocationQuery.forThisThread().idOf(address), address);
    return allocation == null ? () -> {} : pinAndAwait(allocation)::close;
  }

  /** Returns null for memory that CUDA does not know, or if there are too many allocations. */
  private @Nullable ExportedAllocation find(long id, long address) {
    ExportedAllocation known = allocations.get(id);
    if (known != null || id == 0 || allocations.size() >= MAX_ALLOCATIONS) {
      return known;
    }
    ExportedAllocation found = new ExportedAllocation(id, address, allowsLegacy);
    known = allocations.putIfAbsent(id, found);
    return known != null ? known : found;
  }

  /**
   * The first pin has the allocation offered even if it has just been refused or withdrawn, since
   * the limits do not apply to it any more. Only one call waits for a peer that does not answer.
   */
  private Allocation pinAndAwait(ExportedAllocation allocation) {
    boolean isFirst = allocation.pins.get() == 0;
    Allocation pin = allocation.pin();
    if (isFirst) {
      awaitSettled(allocation);
    }
    if (isFirst ? allocation.wantNow() : allocation.want()) {
      inbox.add(SCAN);
    }
    awaitSettled(allocation);
    return pin;
  }

  /** Waits while the allocation is being offered or withdrawn. */
  private void awaitSettled(ExportedAllocation allocation) {
    if (allocation.state != MAPPED && !allocation.hasOutlastedWait) {
      allocation.hasOutlastedWait =
          !Polling.until(() -> stopped || allocation.isSettled(), MAPPING_NANOS);
    }
  }

  void receive(int localRank, LocalMessage message) {
    IpcEvent event = new IpcEvent(localRank, message);
    inbox.add(event);
    // The other events stay, because one of them may have to wake the thread so that it stops.
    if (stopped && inbox.remove(event)) {
      discard(event);
    }
  }

  @Override
  public void start(KernelActivity activity) {
    BufferExporter exporter = new BufferExporter(context, table, allocations, activity);
    thread = Threads.daemon("jccl-gpu-ipc", () -> run(exporter));
    thread.start();
    warmUp();
  }

  /**
   * Looks up the table as calls would, and exposes it, although peers have no use for it. A JVM's
   * first exchange takes about 8 ms, which would otherwise slow down the program's calls.
   */
  private void warmUp() {
    for (int i = 0; i < WARM_UP_LOOKUPS; i++) {
      long _ = handleOf(table.region.address, 1, null);
    }
    Runnable _ = register(table.region.address, 1);
  }

  private void run(BufferExporter exporter) {
    boolean hasMapped = false;
    while (!stopped) {
      try {
        boolean isIdle = allocations.size() <= 1 && !hasMapped; // The tables do not count.
        IpcEvent event =
            inbox.poll(isIdle ? IDLE_PERIOD_MILLIS : BUSY_PERIOD_MILLIS, TimeUnit.MILLISECONDS);
        for (; event != null && !stopped; event = inbox.poll()) {
          process(event, exporter);
        }
        discard(event);
        table.upload();
        hasMapped |= mappings.size() >= localPeers.size();
        exporter.scan();
        context.gpu().deferredCleanup.runDueTasks();
      } catch (JcclException | InterruptedException e) {
        // Memory that a peer has not mapped is staged instead. The watchdog reports a dead peer.
      }
    }
    exporter.retireAll();
  }

  private void process(IpcEvent event, BufferExporter exporter) {
    try (LocalMessage message = event.message) {
      if (message == null) {
        return;
      }
      int entry = message.words().get(1).intValue();
      long offerId = message.words().get(2);
      IpcTopic topic = IpcTopic.of(message);
      if (topic == IpcTopic.OFFER) {
        map(BufferOffer.from(message), event.localRank);
      } else if (topic == IpcTopic.WITHDRAWAL) {
        Optional.ofNullable(mappings.remove(table.addressOf(event.localRank, entry)))
            .ifPresent(DeviceRegion::close);
      } else {
        exporter.onAnswer(entry, offerId, topic == IpcTopic.ACCEPTANCE);
      }
    }
  }

  /** Accepts an offer once this rank's kernels can find the memory. */
  private void map(BufferOffer offer, int localRank) {
    try {
      DeviceRegion region = offer.open(context.gpu(), localInfos.get(localRank));
      mappings.put(table.addressOf(localRank, offer.entry()), region);
      table.set(
          localRank,
          offer.entry(),
          region.address,
          () -> localPeers.send(localRank, offer.answer(IpcTopic.ACCEPTANCE)));
    } catch (JcclException e) {
      context
          .log()
          .info(
              LogSubsystem.P2P,
              "a peer's buffer is staged, since it cannot be mapped: " + e.getMessage());
      localPeers.send(localRank, offer.answer(IpcTopic.REFUSAL));
    }
  }

  /** Stops the background thread, and waits for it to end. */
  @Override
  public void stop() {
    stopped = true;
    inbox.add(SCAN);
    if (thread != null) {
      Threads.join(thread);
    }
  }

  private void free() {
    stop();
    discardInbox();
    mappings.values().forEach(DeviceRegion::close);
  }

  private void discardInbox() {
    for (IpcEvent event = inbox.poll(); event != null; event = inbox.poll()) {
      discard(event);
    }
  }

  private static void discard(@Nullable IpcEvent event) {
    if (event != null && event.message != null) {
      event.message.close();
    }
  }
}
