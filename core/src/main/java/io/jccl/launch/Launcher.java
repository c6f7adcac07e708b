package io.jccl.launch;

import io.jccl.os.ParentProcesses;
import io.jccl.os.Pmix;
import io.jccl.settings.Settings;
import java.util.List;
import java.util.Optional;

/**
 * The supported launchers, and the environment variables that each sets. A launcher that usually
 * runs inside another is listed before it.
 */
enum Launcher {
  JCCL_RUN("jccl run", "JCCL_RANK", "JCCL_SIZE", "") {
    @Override
    RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank) {
      Settings settings = environment.settings();
      if (settings.find(Settings.JOB).isEmpty()
          && settings.find(Settings.SECRET).isEmpty()
          && !environment.hasCommId()) {
        throw new IllegalArgumentException(
            "JCCL_JOB is unset, so these ranks cannot be told apart from another job's;"
                + " expected a name for this job, as jccl run sets it");
      }
      return new RendezvousInfo("");
    }
  },

  TORCHRUN("torchrun", "RANK", "WORLD_SIZE", "MASTER_ADDR MASTER_PORT") {
    @Override
    RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank) {
      String host = environment.text("MASTER_ADDR");
      String job = environment.join("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT");
      if (!environment.is("LOCAL_WORLD_SIZE", size)) {
        // The restart count is left out, because each machine counts only the restarts that it
        // caused.
        return new RendezvousInfo(job, host);
      }
      // The run's id is "none" unless the user set one, but the run's folder is new each time.
      String folder = environment.text("TORCHELASTIC_ERROR_FILE").replaceFirst("/\\d+/[^/]*$", "");
      return new RendezvousInfo(
          job + " " + environment.text("TORCHELASTIC_RESTART_COUNT") + " " + folder);
    }
  },

  OPEN_MPI("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE") {
    @Override
    RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank) {
      if (environment.is("OMPI_COMM_WORLD_LOCAL_SIZE", size) || environment.hasCommId()) {
        // In Open MPI 4 the namespace is a short hash, so mpirun's own address is added to make the
        // name unique.
        return new RendezvousInfo(environment.join("PMIX_NAMESPACE", "OMPI_MCA_orte_hnp_uri"));
      }
      return LauncherStoreExchange.exchange(Pmix::broadcast, rank, environment.settings());
    }
  },

  /** MPICH's Hydra, and srun with {@code --mpi=pmi2}. */
  PMI("mpiexec", "PMI_RANK", "PMI_SIZE", "PMI_FD") {
    @Override
    boolean isDetected(LauncherEnvironment environment) {
      // With --mpi=cray_shasta, srun repeats its rank and size in the PMI variables, but offers no
      // key-value store.
      boolean echoesSlurm =
          !environment.has("PMI_FD")
              && environment.text(rankVariable).equals(environment.text(SLURM.rankVariable))
              && environment.text(sizeVariable).equals(environment.text(SLURM.sizeVariable));
      return (super.isDetected(environment) && !echoesSlurm) || environment.has("PMI_PORT");
    }

    // The key-value store serves each rank only once. Wherever possible, it is left unused for MPI
    // or for a later program.
    @Override
    RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank) {
      Optional<Long> proxy =
          environment.is("MPI_LOCALNRANKS", size)
              ? ParentProcesses.pidOf("pmi_proxy")
              : Optional.empty();
      if (proxy.isPresent()) {
        return new RendezvousInfo("proxy " + proxy.get());
      }
      boolean isSlurmOnOneMachine =
          environment.has("PMI_JOBID") && environment.is("SLURM_STEP_NUM_NODES", 1);
      if (isSlurmOnOneMachine || environment.hasCommId()) {
        return new RendezvousInfo(environment.text("PMI_JOBID"));
      }
      PmiClient store = new PmiClient(environment.number("PMI_FD", 0));
      return LauncherStoreExchange.exchange(store::broadcast, rank, environment.settings());
    }
  },

  SLURM(
      "srun",
      "SLURM_PROCID",
      "SLURM_STEP_NUM_TASKS",
      "SLURM_JOB_ID SLURM_STEP_ID SLURM_STEP_NODELIST") {
    /**
     * Detects only a job step. A batch script also has a rank and a task count, but it is not a
     * step, and runs only once.
     */
    @Override
    boolean isDetected(LauncherEnvironment environment) {
      return environment.has(sizeVariable) || environment.has("SLURM_STEP_ID");
    }

    @Override
    RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank) {
      String job = environment.join("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT");
      if (environment.is("SLURM_STEP_NUM_NODES", 1) || environment.hasCommId()) {
        return new RendezvousInfo(job);
      }
      // A name may contain several ranges: the first node of rack[1-2]n[01-04,07],spare is
      // rack1n01.
      String host =
          environment
              .text("SLURM_STEP_NODELIST")
              .replaceAll("\\[(\\w+)[^]]*]", "$1")
              .replaceFirst(",.*", "");
      if (rank == 0 && environment.has("SLURM_NODEID") && !environment.is("SLURM_NODEID", 0)) {
        throw new IllegalArgumentException(
            "the other ranks expect rank 0 on the step's first node, "
                + host
                + "; give srun --mpi=pmi2, or set NCCL_COMM_ID to rank 0's host:port");
      }
      return new RendezvousInfo(job, host);
    }
  };

  final String command;
  final String rankVariable;
  final String sizeVariable;

  /** The names of the variables that locate rank 0, separated by spaces. */
  private final String addressVariables;

  Launcher(String command, String rankVariable, String sizeVariable, String addressVariables) {
    this.command = command;
    this.rankVariable = rankVariable;
    this.sizeVariable = sizeVariable;
    this.addressVariables = addressVariables;
  }

  /** Returns the variables that this launcher always sets, beginning with the rank and the size. */
  List<String> variables() {
    return List.of((rankVariable + " " + sizeVariable + " " + addressVariables).split(" "));
  }

  /**
   * Returns whether this process seems to run under this launcher, directly or through other
   * launchers.
   */
  boolean isDetected(LauncherEnvironment environment) {
    return environment.has(rankVariable) || environment.has(sizeVariable);
  }

  /** Returns where the ranks bootstrap. This may wait for all ranks. */
  abstract RendezvousInfo rendezvous(LauncherEnvironment environment, int size, int rank);
}
