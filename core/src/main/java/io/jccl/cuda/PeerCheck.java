package io.jccl.cuda;

import static io.jccl.cuda.Driver.cuStreamSynchronize;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.jccl.JcclException;
import io.jccl.peers.RankLayout;
import io.jccl.settings.LogSubsystem;
import io.jccl.trace.Log;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Finds which GPUs of a machine really reach each other's memory. Under an IOMMU, or with ACS on a
 * switch, CUDA grants access and the writes then vanish; so each rank writes a word to each peer.
 */
final class PeerCheck {
  private static final long PATTERN = 0x6a63636c_a5c3e100L;

  /** By seat: the address of that rank's window on its GPU, or 0. */
  final long[] windows;

  private final Applicant applicant;
  private final RankLayout layout;
  private final List<long[]> confirmed;

  PeerCheck(Applicant applicant, Survey survey, Showcase showcase, Floor floor, Courier courier) {
    this.applicant = applicant;
    int rank = applicant.peers().rank();
    layout = applicant.peers().layout();
    List<Integer> near = layout.beside(rank);
    int ownSeat = layout.seatOf(rank);
    windows = new long[near.size()];
    long opened = 0;
    long trusted = 0;
    for (int seat = 0; seat < near.size(); seat++) {
      int peer = near.get(seat);
      windows[seat] = survey.mayMeet(rank, peer) ? open(showcase, peer) : 0;
      if (windows[seat] != 0) {
        opened |= 1L << seat;
        if (survey.profiles.get(peer).gpu().equals(survey.profiles.get(rank).gpu())) {
          trusted |= 1L << seat;
        } else {
          write(windows[seat] + floor.box(0, ownSeat) + Box.SPARE, PATTERN + ownSeat);
        }
      }
    }
    List<long[]> writers = courier.allGather(opened);
    for (int seat = 0; seat < near.size(); seat++) {
      boolean isDue = has(opened & ~trusted, seat) && has(writers.get(near.get(seat))[0], ownSeat);
      if (isDue && read(windows[ownSeat] + floor.box(0, seat) + Box.SPARE) == PATTERN + seat) {
        trusted |= 1L << seat;
      } else if (isDue) {
        warnOfLoss(near.get(seat));
      }
    }
    confirmed = courier.allGather(trusted);
  }

  private static boolean has(long seats, int seat) {
    return (seats >> seat & 1) != 0;
  }

  private long open(Showcase showcase, int peer) {
    showcase.await(Mailbox.Topic.GPU_WINDOW, peer);
    try {
      return showcase.open(Mailbox.Topic.GPU_WINDOW, peer);
    } catch (JcclException e) {
      if (peer == applicant.peers().rank()) {
        throw e;
      }
      applicant
          .log()
          .setUp(LogSubsystem.P2P, "no peer access to rank " + peer + ": " + e.getMessage());
      return 0;
    }
  }

  private void write(long address, long word) {
    GpuDevice device = applicant.gpu();
    Launchpad pad = new Launchpad(device, 16);
    pad.argument.set(JAVA_LONG, 0, address);
    pad.argument.set(JAVA_LONG, 8, word);
    long stream = device.createStream();
    try {
      pad.launch(device.kernels(applicant.settings()).probe(), 1, 1, stream, false);
      device.call(cuStreamSynchronize, stream);
    } finally {
      device.destroyStream(stream);
    }
  }

  private long read(long address) {
    long[] word = new long[1];
    applicant.gpu().memory().download(address, MemorySegment.ofArray(word));
    return word[0];
  }

  private void warnOfLoss(int peer) {
    Log.alert(
        ("what the GPU of rank %d wrote to that of rank %d never arrived, so they go through host"
                + " memory, which is slower. Switch the IOMMU off or to pass-through (iommu=pt),"
                + " and ACS off on the PCIe switches")
            .formatted(peer, applicant.peers().rank()));
  }

  /** Whether two ranks of one machine use each other's GPU memory. All ranks get one answer. */
  boolean meet(int one, int other) {
    return has(confirmed.get(one)[0], layout.seatOf(other))
        && has(confirmed.get(other)[0], layout.seatOf(one));
  }
}
