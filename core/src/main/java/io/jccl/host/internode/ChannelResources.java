package io.jccl.host.internode;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.reduce.Reducer;
import io.jccl.settings.Settings;
import io.jccl.transport.Link;
import io.jccl.transport.Links;
import io.jccl.transport.ZeroCopyPolicy;

/**
 * The resources that all channels of a rank share. They can, because one thread at a time
 * progresses them.
 *
 * @param zeroCopy the policy for the current collective
 * @param receiveBuffer receives a slice that is to be reduced
 * @param reducer reduces received data with local data
 */
record ChannelResources(
    int rank, Links links, ZeroCopyPolicy zeroCopy, HostBuffer receiveBuffer, Reducer reducer)
    implements AutoCloseable {
  static ChannelResources of(int rank, Links links, Settings settings) {
    Region region = Region.local(ActiveMove.SLICE_BYTES + 2L * Link.CACHE_LINE_BYTES);
    HostBuffer receiveBuffer = HostBuffer.owning(region, region.memory(), DataType.INT8);
    return new ChannelResources(
        rank, links, new ZeroCopyPolicy(settings, CallKind.BARRIER), receiveBuffer, new Reducer(2));
  }

  Link link(int peer, int channel) {
    return links.ofChannel(peer, channel, zeroCopy);
  }

  @Override
  public void close() {
    receiveBuffer.close();
    reducer.close();
  }
}
