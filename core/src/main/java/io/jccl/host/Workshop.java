package io.jccl.host;

import io.jccl.DataType;
import io.jccl.memory.HostBuffer;
import io.jccl.memory.Region;
import io.jccl.reduce.Reducer;
import io.jccl.transport.Link;
import io.jccl.transport.Links;

/**
 * What all of a rank's channels share, since only one thread drives them.
 *
 * @param landing where a slice arrives that is to be reduced
 * @param pair reduces what has arrived with what is here
 */
record Workshop(int rank, Links links, HostBuffer landing, Reducer pair) implements AutoCloseable {
  static Workshop of(int rank, Links links) {
    Region region = Region.local(Flow.SLICE_BYTES + 2L * Link.LINE_BYTES);
    return new Workshop(
        rank, links, HostBuffer.owning(region, region.memory(), DataType.INT8), new Reducer(2));
  }

  @Override
  public void close() {
    landing.close();
    pair.close();
  }
}
