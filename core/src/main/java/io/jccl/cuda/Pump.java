package io.jccl.cuda;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import io.jccl.os.Errors;
import io.jccl.os.RawMemory;
import io.jccl.program.Program;
import io.jccl.transport.Link;
import java.lang.foreign.Arena;

/**
 * Stands in for a rank of another machine at one end of a FIFO, and moves its messages over a link:
 * each header as the kernel wrote it, which tells the length, then the data as a message of the
 * link. Only the proxy's thread uses it.
 */
final class Pump {
  final int peer;
  final boolean sends;

  private final Link link;
  private final Box kernels;
  private final Box own;
  private final long slotBytes;
  private final HostBuffer slots;
  private final long firstSlot;
  private final HostBuffer header =
      HostBuffer.of(Arena.ofAuto().allocate(Box.HEADER_BYTES, 8), DataType.INT8);

  /** The message that is under way, and how many of its bytes, header first, have passed. */
  private long number = 1;

  private long done;
  private boolean isOpen;
  private boolean isFlushed = true;

  Pump(End end, boolean sends, Link link, Dock dock) {
    this.sends = sends;
    this.link = link;
    slots = dock.memory();
    firstSlot = end.slots() - dock.address();
    peer = end.peer();
    kernels = new Box(end.near());
    own = new Box(end.far());
    slotBytes = end.slotBytes();
  }

  /** Whether all that kernels have sent has been handed to the network. */
  boolean isDrained() {
    return !sends || (isFlushed && !own.hasArrived(number));
  }

  /** Returns whether anything moved. */
  boolean poll() {
    long numberBefore = number;
    long doneBefore = done;
    if (sends) {
      send();
    } else {
      receive();
    }
    return number != numberBefore || done != doneBefore;
  }

  private void send() {
    while (own.hasArrived(number)) {
      isFlushed = false;
      for (int at = 0; done == 0 && at < Box.HEADER_BYTES; at += 8) {
        RawMemory.set(header.start() + at, RawMemory.get(own.header(number) + at));
      }
      if (!move()) {
        return;
      }
      kernels.release(number++);
    }
    isFlushed = isFlushed || link.flush();
  }

  private void receive() {
    while (number - own.released() <= Program.SLOTS && move()) {
      kernels.deliver(number++, header.start());
    }
  }

  /** Returns whether the message has now passed whole. */
  private boolean move() {
    if (done < Box.HEADER_BYTES) {
      done += pass(header, done, Box.HEADER_BYTES - done);
      if (done < Box.HEADER_BYTES) {
        return false;
      }
    }
    long bytes = RawMemory.get(header.start() + Box.LENGTH);
    if (bytes < 0 || bytes > slotBytes || RawMemory.get(header.start()) != number) {
      throw Errors.system("a message between this rank's GPU and rank " + peer + " is damaged");
    }
    if (!moveData(firstSlot + number % Program.SLOTS * slotBytes, bytes)) {
      return false;
    }
    done = 0;
    isOpen = false;
    return true;
  }

  /** A link that knows a message's length can have an adapter write it straight into the slot. */
  private boolean moveData(long slot, long bytes) {
    if (!isOpen) {
      isOpen = sends ? link.writeHeader(0, 0, slots.start() + slot, bytes) : link.readHeader(bytes);
    }
    long at = done - Box.HEADER_BYTES;
    if (isOpen && at < bytes) {
      done += pass(slots, slot + at, bytes - at);
    }
    return isOpen
        && done == Box.HEADER_BYTES + bytes
        && (sends ? link.writeTrailer() : link.readTrailer());
  }

  private int pass(HostBuffer memory, long at, long bytes) {
    return sends ? link.write(memory, at, (int) bytes) : link.read(memory, at, (int) bytes);
  }
}
