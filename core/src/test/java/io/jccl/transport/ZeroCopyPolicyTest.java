package io.jccl.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.DataType;
import io.jccl.call.CallKind;
import io.jccl.memory.HostBuffer;
import io.jccl.settings.Settings;
import java.lang.foreign.Arena;
import java.util.Map;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Timeout(10)
class ZeroCopyPolicyTest {
  @ParameterizedTest
  @CsvSource({
    "'', true, true",
    "LL, false, false",
    "allreduce:LL, true, false",
    "LL;allreduce:Simple, false, true"
  })
  void transfersFollowTheGeneralEntryWhicheverCollectiveRuns(
      String value, boolean sendIsZeroCopy, boolean allReduceIsZeroCopy) {
    Settings settings = Settings.unchecked(Map.of(), Map.of("NCCL_PROTO", value));
    HostBuffer data = HostBuffer.of(Arena.ofAuto().allocate(8), DataType.INT8);
    ZeroCopyPolicy ofTransfers = new ZeroCopyPolicy(settings, CallKind.SEND);
    ZeroCopyPolicy ofChannels = new ZeroCopyPolicy(settings, CallKind.BARRIER);

    ofChannels.switchTo(CallKind.ALL_REDUCE);

    assertThat(ofChannels.appliesTo(data)).isEqualTo(allReduceIsZeroCopy);
    assertThat(ofTransfers.appliesTo(data)).isEqualTo(sendIsZeroCopy);
  }
}
