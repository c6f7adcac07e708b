/* Finds the jars and a JDK, starting from this library's own file. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"

/* Paths from the library's folder. */
struct layout {
  const char *own_jar, *core_jar, *java_home;
};

static const struct layout INSTALLED = {"../jars/jccl-nccl.jar", "../jars/jccl.jar",
                                        "../bin/java-home"};
static const struct layout CHECKOUT = {"jccl-nccl.jar", "../../core/target/jccl.jar",
                                       "../../bin/java-home"};

static char folder[PATH_MAX];

/* At load time, since the name may be relative to a folder that the program then leaves. */
__attribute__((constructor)) static void find_folder(void) {
  int saved = errno;
  Dl_info self;
  if (dladdr(folder, &self) && realpath(self.dli_fname, folder)) *strrchr(folder, '/') = 0;
  errno = saved;
}

static bool exists(const char *file) {
  char path[PATH_BYTES];
  snprintf(path, sizeof path, "%s/%s", folder, file);
  return access(path, R_OK) == 0;
}

static const struct layout *layout(void) {
  return exists(CHECKOUT.own_jar) ? &CHECKOUT : &INSTALLED;
}

bool find_class_path(char path[PATH_BYTES]) {
  const struct layout *at = layout();
  snprintf(path, PATH_BYTES, "%s/%s:%s/%s", folder, at->own_jar, folder, at->core_jar);
  if (exists(at->own_jar) && exists(at->core_jar)) return true;
  fail(ncclSystemError,
       "%s/libnccl.so.2 lacks its jars, %s and %s; link to the library instead of copying it",
       folder, at->own_jar, at->core_jar);
  return false;
}

/* A checkout's lies beside the library. For an installed jccl, `jccl exec` keeps one. */
bool find_archive(char path[PATH_BYTES]) {
  const char *kept = secure_getenv("_JCCL_ARCHIVE");
  if (layout() == &INSTALLED && kept != NULL) {
    snprintf(path, PATH_BYTES, "%s", kept);
  } else {
    snprintf(path, PATH_BYTES, "%s/jccl-nccl.jsa", folder);
  }
  return access(path, R_OK) == 0;
}

/* The first line that a program prints. Its status is lost if our host reaps all children. */
static void ask(char *program, char *line, int bytes) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child;
  int error = posix_spawn(&child, program, &files, NULL, (char *[]){program, NULL}, environ);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  if (error == 0 && TEMP_FAILURE_RETRY(read(ends[0], line, bytes - 1)) > 0) {
    line[strcspn(line, "\n")] = 0;
  }
  close(ends[0]);
  if (error == 0) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

bool find_jvm(char path[PATH_BYTES]) {
  char home[PATH_MAX] = {0};
  snprintf(path, PATH_BYTES, "%s/%s", folder, layout()->java_home);
  ask(path, home, sizeof home);
  if (home[0] == 0) {
    fail(ncclSystemError, "libnccl.so.2 needs a JDK 25 or later, and found none in JAVA_HOME, on"
                          " PATH or in the usual folders; install one, or set JAVA_HOME");
    return false;
  }
  snprintf(path, PATH_BYTES, "%s/lib/server/libjvm.so", home);
  return true;
}
