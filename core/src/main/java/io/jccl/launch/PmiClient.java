package io.jccl.launch;

import io.jccl.os.Errors;
import io.jccl.os.InheritedSocket;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The store of a launcher that speaks version 1 of PMI's wire protocol: MPICH's Hydra, or {@code
 * srun --mpi=pmi2}. Each question and answer is a line of {@code name=value} words.
 */
final class PmiClient {
  private final InheritedSocket socket;

  PmiClient(int descriptor) {
    socket = new InheritedSocket(descriptor, "talk to the launcher on PMI_FD=" + descriptor);
  }

  /**
   * Waits for all ranks, and gives each the text that rank 0 brought. The others bring null. The
   * launcher hangs up afterwards.
   */
  String broadcast(String key, @Nullable String text) {
    ask("init pmi_version=1 pmi_subversion=1", "cmd");
    String entry = " kvsname=" + ask("get_my_kvsname", "kvsname") + " key=" + key;
    if (text != null) {
      ask("put" + entry + " value=" + text, "cmd");
    }
    ask("barrier_in", "cmd");
    String result = ask("get" + entry, "value");
    ask("finalize", "cmd"); // or else the launcher takes the exit for a crash
    return result;
  }

  /** One word of the answer to a command. */
  private String ask(String command, String wanted) {
    Map<String, String> answer = new HashMap<>();
    for (String word : socket.ask("cmd=" + command).split(" ", -1)) {
      String[] parts = word.split("=", 2);
      answer.put(parts[0], parts[parts.length - 1]);
    }
    String value = answer.get(wanted);
    if (value == null || !answer.getOrDefault("rc", "0").equals("0")) {
      // Only the command's name: the rest may hold the secret.
      throw Errors.system("the launcher refused PMI's " + command.split(" ", 2)[0]);
    }
    return value;
  }
}
