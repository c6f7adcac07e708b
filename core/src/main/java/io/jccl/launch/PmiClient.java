package io.jccl.launch;

import io.jccl.os.Errors;
import io.jccl.os.InheritedSocket;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A client for the key-value store of a launcher that speaks version 1 of PMI's wire protocol:
 * MPICH's Hydra, or {@code srun --mpi=pmi2}. Each request and each response is a line of {@code
 * name=value} words.
 */
final class PmiClient {
  private final InheritedSocket socket;

  PmiClient(int descriptor) {
    socket = new InheritedSocket(descriptor, "talk to the launcher on PMI_FD=" + descriptor);
  }

  /**
   * Waits for all ranks, and returns rank 0's text to each. The other ranks pass null. The launcher
   * closes the connection afterwards.
   */
  String broadcast(String key, @Nullable String text) {
    request("init pmi_version=1 pmi_subversion=1", "cmd");
    String entry = " kvsname=" + request("get_my_kvsname", "kvsname") + " key=" + key;
    if (text != null) {
      request("put" + entry + " value=" + text, "cmd");
    }
    request("barrier_in", "cmd");
    String result = request("get" + entry, "value");
    // Without finalize, the launcher treats the process's exit as a crash.
    request("finalize", "cmd");
    return result;
  }

  /** Sends a command, and returns the value of one field of the response. */
  private String request(String command, String field) {
    Map<String, String> answer = new HashMap<>();
    for (String word : socket.request("cmd=" + command).split(" ", -1)) {
      String[] parts = word.split("=", 2);
      answer.put(parts[0], parts[parts.length - 1]);
    }
    String value = answer.get(field);
    if (value == null || !answer.getOrDefault("rc", "0").equals("0")) {
      // The message has only the command's name, because its arguments may hold the secret.
      throw Errors.system("the launcher refused PMI's " + command.split(" ", 2)[0]);
    }
    return value;
  }
}
