import io.jccl.*;

void main() {
  try (Communicator comm = Communicator.fromEnvironment()) {
    float[] values = {1, comm.rank(), 10 * comm.rank()};
    Buffer buffer = Buffer.of(values);
    comm.allReduce(buffer, buffer, ReduceOp.SUM);
    IO.println("rank " + comm.rank() + " of " + comm.size() + " has " + Arrays.toString(values));
  }
}
