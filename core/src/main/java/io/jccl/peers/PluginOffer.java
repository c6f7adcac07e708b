package io.jccl.peers;

import io.jccl.net.Frame;
import io.jccl.net.NearestAdapters;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;

/**
 * The network plug-in that a rank has started. A communicator uses it if all ranks offer the same.
 *
 * @param name the name of the plug-in's network; empty if the rank has none
 * @param devices the rank's nearest devices, named by their numbers
 */
public record PluginOffer(String name, NearestAdapters devices) implements Frame.Body {
  public static final PluginOffer NONE = new PluginOffer("", NearestAdapters.NONE);

  @Override
  public void writeTo(DataOutput out) throws IOException {
    out.writeUTF(name);
    devices.writeTo(out);
  }

  static PluginOffer readFrom(DataInput in) throws IOException {
    PluginOffer offer = new PluginOffer(in.readUTF().intern(), NearestAdapters.readFrom(in));
    return offer.name.isEmpty() ? NONE : offer;
  }
}
