package io.jccl;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.rdma.FakeVerbs;
import io.jccl.rdma.FakeVerbs.Scene;
import io.jccl.testing.Machines;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** The calls give the right bits over RDMA links, however late an adapter does its work. */
class RdmaCollectivesTest {
  private static final String RDMA = "NCCL_NET=IB ";

  @TestFactory
  Stream<DynamicTest> onAStandInForVerbs(@TempDir Path folder) throws Exception {
    return FakeVerbs.play(getClass(), folder);
  }

  @Scene
  static void everyCallWithDelayedCompletions() {
    FakeVerbs.set("delay_micros", 300);
    Machines.run("abc", RDMA, AcrossMachinesTest::everything);
    Machines.run("ab", RDMA, TransfersTest::everything);
    assertThat(FakeVerbs.get("notes")).isPositive();
  }

  @Scene
  static void queuePairsThatOvertakeEachOtherOnSeveralPorts() throws Exception {
    FakeVerbs.install("roce0", "roce1");
    FakeVerbs.set("delay_micros", 300);
    FakeVerbs.set("most_inline", 48);
    String settings = RDMA + "NCCL_IB_QPS_PER_CONNECTION=3 NCCL_MIN_NCHANNELS=2";
    Machines.run("abab", settings, comm -> AcrossMachinesTest.trials(comm, false, 100, 600_000));
  }

  /** These reduce into the very bytes that they have just sent. */
  @Scene
  static void algorithmsThatOverwriteWhatIsStillOnItsWay() {
    FakeVerbs.set("delay_micros", 500);
    for (String algorithm : new String[] {"Doubling", "Tree"}) {
      Machines.run(
          "abc",
          RDMA + "NCCL_ALGO=" + algorithm,
          comm -> AcrossMachinesTest.trials(comm, false, 300_000));
    }
  }

  @Scene
  static void splitsHaveLinksOfTheirOwn() throws Exception {
    FakeVerbs.install("ib0");
    Machines.run("abab", RDMA, InitTest::splits);
    assertThat(FakeVerbs.get("last_is_global")).as("by LID within a subnet").isZero();
  }

  @Scene
  static void warmCallsAllocateNothing() {
    Machines.run("ab", RDMA, GoodGuestTest::allocateNothing);
  }
}
