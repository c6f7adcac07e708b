package io.jccl.cuda;

import io.jccl.call.Note;

/** A call in which a rank waits for its peers, on the host or in a kernel. */
record Stall(long ticket, long signature, long count) {
  Note note() {
    return new Note(signature, count, false);
  }
}
