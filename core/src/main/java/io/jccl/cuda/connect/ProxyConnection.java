package io.jccl.cuda.connect;

import io.jccl.cuda.abi.FifoControlBlock;
import io.jccl.cuda.abi.FifoEndpoint;
import io.jccl.memory.FifoSlots;
import io.jccl.os.Errors;
import io.jccl.transport.SlotLink;

/**
 * Acts as a remote rank at one endpoint of a FIFO. It offers a link what the kernels have sent or
 * released, and tells them what the link has finished. Headers cross the network as the kernel
 * wrote them. Only the proxy thread uses it.
 */
final class ProxyConnection {
  final int peer;
  final boolean sends;
  final int fifoKind;
  boolean hasFailed;

  private final SlotLink link;
  private final FifoSlots slots;
  private final FifoControlBlock kernelControl;
  private final FifoControlBlock proxyControl;

  /** The number of the last message of which the kernels have been told. */
  private long reported;

  ProxyConnection(
      FifoEndpoint endpoint, int fifoKind, boolean sends, FifoSlots slots, SlotLink link) {
    this.fifoKind = fifoKind;
    this.sends = sends;
    this.slots = slots;
    this.link = link;
    peer = endpoint.peer();
    kernelControl = new FifoControlBlock(endpoint.local());
    proxyControl = new FifoControlBlock(endpoint.remote());
  }

  /** Whether everything that kernels have sent has been handed to the network. */
  boolean isDrained() {
    return !sends || (!proxyControl.hasArrived(reported + 1) && link.isFlushed());
  }

  /** Moves as much as it can without waiting. Returns whether anything moved. */
  boolean poll() {
    if (sends) {
      offerSent();
    } else {
      slots.offerToReceive(proxyControl.released() + FifoSlots.COUNT);
    }
    boolean moved = link.poll() || reported < slots.finished();
    while (reported < slots.finished()) {
      reported++;
      if (sends) {
        kernelControl.release(reported);
      } else {
        checkedLength(reported);
        kernelControl.deliver(reported, slots.header(reported));
      }
    }
    return moved;
  }

  private void offerSent() {
    for (long number = slots.offered() + 1; proxyControl.hasArrived(number); number++) {
      proxyControl.copyHeader(number, slots.header(number));
      slots.offerToSend(checkedLength(number));
    }
  }

  /** Returns the length of a message's data, or throws if its header is not valid. */
  private int checkedLength(long number) {
    long header = slots.header(number);
    long length = FifoControlBlock.lengthIn(header);
    if (length < 0 || length > slots.slotBytes || !FifoControlBlock.isHeaderOf(header, number)) {
      throw Errors.system("a message between this rank's GPU and rank " + peer + " is damaged");
    }
    return (int) length;
  }
}
