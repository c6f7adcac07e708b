package io.jccl.cuda;

import static java.util.Objects.requireNonNull;

import io.jccl.memory.CleanupStack;
import io.jccl.os.Errors;
import io.jccl.peers.RankLayout;
import io.jccl.program.Repertoire;
import io.jccl.settings.LogSubsystem;
import io.jccl.topology.RankPlacement;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Lays the FIFOs from one rank to all others, while they do the same. Slots lie on the receiver's
 * GPU if the sender reaches that, and else in host memory, as do the bells of a rank that sleeps.
 */
final class Electrician {
  /** From here on a loan pays: its wait for the readers is short, or else a turn on the GPU. */
  private static final long SHORTEST_LOAN = 256 << 10;

  private static final long SHORTEST_LOAN_IN_TURNS = 32 << 20;

  private final Applicant applicant;
  private final Courier courier;
  private final boolean areThreads;
  private final CleanupStack cleanup;
  private final int rank;
  private final int size;
  private final RankLayout layout;
  private final List<Integer> near;
  private final Survey survey;
  private final Floor floor;

  Electrician(Applicant applicant, Courier courier, boolean areThreads, CleanupStack cleanup) {
    this.applicant = applicant;
    this.courier = courier;
    this.areThreads = areThreads;
    this.cleanup = cleanup;
    rank = applicant.peers().rank();
    size = applicant.peers().size();
    layout = applicant.peers().layout();
    near = layout.beside(rank);
    survey = new Survey(applicant, courier);
    Floor roomy = Floor.of(layout);
    Repertoire repertoire = repertoire(roomy);
    checkSamePrograms(repertoire);
    boolean isPlain = areThreads && allPairs(survey::mayMeet) && !repertoire.hasSchedules();
    floor = isPlain ? roomy.shrunk() : roomy;
  }

  /** Kernels that ran different programs for one call would hang, or mix up its data. */
  private void checkSamePrograms(Repertoire repertoire) {
    List<long[]> all = courier.allGather(repertoire.fingerprint());
    for (int peer = 1; peer < size; peer++) {
      if (all.get(peer)[0] != all.getFirst()[0]) {
        throw Errors.usage(
            ("these settings must be the same on all ranks with GPUs, but one differs between rank"
                 + " 0 and rank %d: NCCL_ALGO, NCCL_BUFFSIZE, the limits on channels and sockets,"
                 + " JCCL_DETERMINISTIC and JCCL_TUNING_FILE")
                .formatted(peer));
      }
    }
  }

  private Repertoire repertoire(Floor on) {
    return new Repertoire(rank, survey.venue(on.collectiveSlot()), applicant.settings());
  }

  private boolean allPairs(BiPredicate<Integer, Integer> test) {
    return near.stream().allMatch(one -> near.stream().allMatch(other -> test.test(one, other)));
  }

  @SuppressWarnings("try") // the binding puts host memory near the GPU
  Wiring connect() {
    RankPlacement placement = survey.placement;
    try (Showcase showcase = new Showcase(applicant, survey, courier, cleanup);
        var _ = placement == null ? null : placement.bind(layout.seatOf(rank))) {
      boolean takesOnGpu =
          near.stream().anyMatch(peer -> peer != rank && survey.mayMeet(rank, peer));
      showcase.show(Mailbox.Topic.GPU_WINDOW, floor.bytes(takesOnGpu));
      PeerCheck check = new PeerCheck(applicant, survey, showcase, floor, courier);
      boolean allMeet = allPairs(check::meet);
      Loans loans = allMeet ? loans(showcase) : null;
      long[] onHost = showOnHost(showcase, check);
      Proxy proxy = near.size() < size ? new Proxy(applicant, floor, cleanup) : null;
      List<End> ends = new ArrayList<>();
      for (int channel = End.COLLECTIVES; channel <= End.TRANSFERS; channel++) {
        for (int peer = 0; peer < size; peer++) {
          ends.addAll(
              near.contains(peer)
                  ? nearEnds(channel, peer, check, onHost, loans)
                  : requireNonNull(proxy).ends(channel, peer));
        }
      }
      near.stream().filter(peer -> peer != rank).forEach(peer -> logWay(peer, check));
      courier.allGather(0); // all have opened what this rank shows
      boolean isDirect = areThreads && allMeet;
      List<GpuDevice> gpus =
          isDirect
              ? survey.profiles.stream()
                  .map(each -> GpuDevice.open(each.ordinal()))
                  .distinct()
                  .toList()
              : List.of(applicant.gpu());
      return new Wiring(
          rank,
          Grids.of(survey.profiles),
          floor,
          repertoire(floor),
          ends,
          isDirect,
          gpus,
          survey.sleeps(rank),
          loans,
          proxy);
    }
  }

  /** Loans are for a machine on which each rank is a process. */
  private @Nullable Loans loans(Showcase showcase) {
    long processes =
        near.stream().map(peer -> survey.profiles.get(peer).process()).distinct().count();
    if (near.size() == 1 || processes < near.size()) {
      return null;
    }
    long shortest = survey.sleeps(rank) ? SHORTEST_LOAN_IN_TURNS : SHORTEST_LOAN;
    Loans loans = new Loans(applicant, shortest, cleanup);
    showcase.mailbox.forwardTo(loans);
    return loans;
  }

  /** By seat: the address of that rank's window on the host, if this rank needs it. */
  private long[] showOnHost(Showcase showcase, PeerCheck check) {
    boolean stages = near.stream().anyMatch(peer -> !check.meet(rank, peer));
    showcase.show(
        Mailbox.Topic.HOST_WINDOW, stages || survey.sleeps(rank) ? floor.bytes(stages) : 0);
    long[] windows = new long[near.size()];
    for (int peer : near) {
      if (!check.meet(rank, peer) || survey.sleeps(peer) || (peer == rank && stages)) {
        showcase.await(Mailbox.Topic.HOST_WINDOW, peer);
        windows[layout.seatOf(peer)] = showcase.open(Mailbox.Topic.HOST_WINDOW, peer);
      }
    }
    return windows;
  }

  private List<End> nearEnds(
      int channel, int peer, PeerCheck check, long[] onHost, @Nullable Loans loans) {
    int here = layout.seatOf(rank);
    int there = layout.seatOf(peer);
    boolean meet = check.meet(rank, peer);
    long[] slots = meet ? check.windows : onHost;
    long nearBox = floor.box(channel, there);
    long farBox = floor.box(channel, here);
    boolean isFar =
        !meet || !survey.profiles.get(peer).gpu().equals(survey.profiles.get(rank).gpu());
    long table = loans == null ? 0 : loans.tableOf(there);
    return LongStream.of(
            slots[here] + floor.slots(channel, here, there),
            slots[there] + floor.slots(channel, there, here))
        .mapToObj(
            start ->
                new End(
                    slots[here] + nearBox,
                    slots[there] + farBox,
                    start,
                    floor.slotBytes(channel),
                    table,
                    survey.sleeps(rank) ? onHost[here] + nearBox : 0,
                    survey.sleeps(peer) ? onHost[there] + farBox : 0,
                    peer,
                    isFar,
                    !meet))
        .toList();
  }

  private void logWay(int peer, PeerCheck check) {
    Profile other = survey.profiles.get(peer);
    boolean meet = check.meet(rank, peer);
    String way =
        !meet ? "SHM/direct/direct" : other.isInThisProcess() ? "P2P/direct pointer" : "P2P/CUMEM";
    applicant
        .log()
        .setUp(
            meet ? LogSubsystem.P2P : LogSubsystem.SHM,
            "Channel 00/0 : %d[%d] -> %d[%d] via %s"
                .formatted(rank, applicant.gpu().ordinal(), peer, other.ordinal(), way));
  }
}
