package io.jccl.nccl;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import io.jccl.bootstrap.BootstrapClient;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.communicator.NcclShrink;
import io.jccl.communicator.NcclSplit;
import io.jccl.cuda.NcclInterop;
import io.jccl.net.BootstrapHandle;
import io.jccl.os.Errors;
import io.jccl.peers.LocalPeers;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Implements the calls that create communicators. Each checks its arguments and copies what they
 * point to at once. All but {@link #initAll} leave the waiting to an {@link AsyncCommTask}.
 */
final class CommCreation {
  private static final int NO_COLOR = -1;
  private static final int SHRINK_ABORT = 1;

  private CommCreation() {}

  static AsyncCommTask initRank(long out, int size, int rank, int idCount, long ids, long config) {
    Pointers.setLong(out, "comm", 0);
    checkRange("nranks", size, 1, BootstrapHandle.MAX_RANKS);
    checkRange("rank", rank, 0, size - 1);
    checkRange("the number of ids", idCount, 1, size);
    List<UniqueId> uniqueIds =
        IntStream.range(0, idCount)
            .mapToObj(i -> Pointers.id(ids + (long) i * Pointers.ID_BYTES))
            .distinct()
            .toList();
    CommConfig options = CommConfig.read(config, NcclInterop.currentDevice());
    return AsyncCommTask.creating(
        null,
        options,
        out,
        () -> {
          // One bootstrap server handles any number of ranks, so stop the other ids' servers.
          for (UniqueId unused : uniqueIds.subList(1, uniqueIds.size())) {
            BootstrapClient.endSession(UniqueIdCodec.handle(unused, Settings.of(Map.of())));
          }
          return GpuCallWarmUp.during(
              options,
              () -> Communicator.initRank(size, uniqueIds.getFirst(), rank, options.config()));
        });
  }

  static void initAll(long out, int size, long devices) {
    Pointers.checkNotNull(out, "comms");
    checkRange("nranks", size, 1, LocalPeers.MAX_RANKS);
    int[] ordinals =
        devices == 0 ? IntStream.range(0, size).toArray() : Pointers.ints(devices, "devices", size);
    int gpus = NcclInterop.deviceCount();
    List<CommConfig> options = new ArrayList<>();
    for (int ordinal : ordinals) {
      checkRange("a device", ordinal, 0, gpus == 0 ? Integer.MAX_VALUE : gpus - 1);
      options.add(CommConfig.read(0, gpus == 0 ? -1 : ordinal));
    }
    List<Config> configs = options.stream().map(CommConfig::config).toList();
    List<Communicator> ranks =
        GpuCallWarmUp.during(options.getFirst(), () -> Communicator.initAll(configs));
    for (int rank = 0; rank < size; rank++) {
      NcclComm comm = CommHandles.create(options.get(rank));
      comm.setCommunicator(ranks.get(rank));
      Pointers.setLong(out + (long) rank * Long.BYTES, "comms", comm.handle);
    }
  }

  static AsyncCommTask split(NcclComm parent, int color, int key, long out, long config) {
    Pointers.setLong(out, "the new comm", 0);
    Communicator communicator = parent.requireIdle();
    checkRange("color", color, NO_COLOR, Integer.MAX_VALUE);
    CommConfig options = parent.config.forSplit(config);
    boolean revoked = parent.isRevoked();
    return color == NO_COLOR
        ? AsyncCommTask.on(parent, () -> split(communicator, revoked, color, key, options))
        : AsyncCommTask.creating(
            parent,
            options,
            out,
            () -> requireNonNull(split(communicator, revoked, color, key, options)));
  }

  /**
   * A split runs collectives, so the ranks of a revoked communicator first shrink it into a working
   * one.
   */
  private static @Nullable Communicator split(
      Communicator communicator, boolean revoked, int color, int key, CommConfig options) {
    if (!revoked) {
      return NcclSplit.split(communicator, color, key, options.config());
    }
    try (Communicator working = shrinkExcluding(communicator, new BitSet())) {
      return NcclSplit.split(working, color, key, options.config());
    }
  }

  static AsyncCommTask shrink(
      NcclComm parent, long excludedList, int count, long out, long config, int flags) {
    Pointers.setLong(out, "the new comm", 0);
    checkRange("flags", flags, 0, SHRINK_ABORT);
    Communicator communicator =
        flags == SHRINK_ABORT ? parent.requireCreated() : parent.requireIdle();
    checkRange("the number of excluded ranks", count, 1, communicator.size() - 1);
    BitSet excluded = new BitSet();
    for (int rank : Pointers.ints(excludedList, "the list of excluded ranks", count)) {
      checkRange("an excluded rank", rank, 0, communicator.size() - 1);
      excluded.set(rank);
    }
    if (excluded.get(communicator.rank())) {
      throw new IllegalArgumentException(
          "rank "
              + communicator.rank()
              + " is excluded; expected only the ranks that stay to call");
    }
    CommConfig options = parent.config.forChild(config);
    if (flags == SHRINK_ABORT) {
      parent.interrupt();
      parent.awaitIdle();
    }
    return AsyncCommTask.creating(
        parent, options, out, () -> shrinkExcluding(communicator, excluded));
  }

  /**
   * Shrinks, and fails if a rank is missing that was not excluded, because the program has already
   * computed every new rank.
   */
  private static Communicator shrinkExcluding(Communicator communicator, BitSet excluded) {
    Communicator shrunk = NcclShrink.shrink(communicator, excluded);
    BitSet missing = new BitSet();
    missing.set(0, communicator.size());
    missing.andNot(excluded);
    IntStream.range(0, shrunk.size()).map(shrunk::parentRank).forEach(missing::clear);
    if (!missing.isEmpty()) {
      shrunk.close();
      throw Errors.remote("ranks " + missing.stream().boxed().toList() + " are gone; exclude them");
    }
    return shrunk;
  }

  static AsyncCommTask grow(NcclComm parent, int size, long id, int rank, long out, long config) {
    Pointers.setLong(out, "the new comm", 0);
    Communicator communicator = parent.requireOpen();
    checkRange("nranks", size, communicator.size() + 1, BootstrapHandle.MAX_RANKS);
    checkRange("a member's rank", rank, -1, -1);
    CommConfig options = parent.config.forChild(config);
    UniqueId ownId = parent.takeGrowId();
    UniqueId growId = id == 0 ? ownId : Pointers.id(id);
    return AsyncCommTask.creating(
        parent, options, out, () -> communicator.grow(size, shareGrowId(communicator, growId)));
  }

  /** Distributes the id for a grow, since only one existing rank needs to have it. */
  private static UniqueId shareGrowId(Communicator members, @Nullable UniqueId growId) {
    for (byte[] text :
        members.allGatherBytes(growId == null ? new byte[0] : growId.toString().getBytes(UTF_8))) {
      if (text.length > 0) {
        return UniqueId.parse(new String(text, UTF_8));
      }
    }
    throw new IllegalArgumentException(
        "no member has an id; expected one from ncclCommGetUniqueId");
  }

  private static void checkRange(String name, int value, int min, int max) {
    if (value < min || value > max) {
      throw new IllegalArgumentException(
          name + " is " + value + "; expected " + (min == max ? "" : min + " to ") + max);
    }
  }
}
