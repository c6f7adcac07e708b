package io.jccl.peers.state;

import io.jccl.net.Frame;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;

/**
 * A path in the {@code WaitGraph}: a wait, then the wait that blocks the awaited peer, and so on.
 *
 * @param texts the descriptions of the first few waits
 */
public record WaitChain(List<WaitNode> nodes, List<String> texts) implements Frame.Body {
  public static final WaitChain EMPTY = new WaitChain(List.of(), List.of());
  static final int MAX_BYTES = 4096;
  private static final int MAX_NODES = 128;
  private static final int MAX_TEXTS = 6;

  /**
   * One wait in the chain.
   *
   * @param call an id that is the same for all ranks that wait in one collective or transfer
   */
  public record WaitNode(long id, long call) implements Frame.Body {
    @Override
    public void writeTo(DataOutput out) throws IOException {
      out.writeLong(id);
      out.writeLong(call);
    }
  }

  /** Returns this chain with a wait prepended, cut off where that wait would occur again. */
  public WaitChain prepend(WaitNode first, String text) {
    List<WaitNode> all =
        Stream.concat(Stream.of(first), nodes.stream().takeWhile(node -> node.id != first.id))
            .limit(MAX_NODES)
            .toList();
    int described = Math.min(all.size(), MAX_TEXTS);
    return new WaitChain(
        all, Stream.concat(Stream.of(text), texts.stream()).limit(described).toList());
  }

  public boolean contains(long id) {
    return nodes.stream().anyMatch(node -> node.id == id);
  }

  /**
   * Returns whether the waits are in more than one call. Ranks that all wait in the same call are
   * waiting for the network, and not for each other.
   */
  public boolean spansCalls() {
    return nodes.stream().anyMatch(node -> node.call != nodes.getFirst().call);
  }

  public int length() {
    return nodes.size();
  }

  @Override
  public String toString() {
    String rest = length() > texts.size() ? "; and so on, " + length() + " in all" : "";
    return String.join("; ", texts) + rest;
  }

  @Override
  public void writeTo(DataOutput out) throws IOException {
    Frame.writeList(out, nodes, node -> node);
    Frame.writeList(out, texts, text -> to -> to.writeUTF(text));
  }

  static WaitChain readFrom(DataInput in) throws IOException {
    return new WaitChain(
        Frame.readList(in, from -> new WaitNode(from.readLong(), from.readLong())),
        Frame.readList(in, DataInput::readUTF));
  }
}
