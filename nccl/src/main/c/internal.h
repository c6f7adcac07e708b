/* What the library's C files share. exports.map keeps it from the outside. */
#ifndef JCCL_INTERNAL_H
#define JCCL_INTERNAL_H

#include <jni.h>
#include <nccl.h>
#include <stdbool.h>

/* Profilers wrap a call, and reach the real one by its name with a p in front. */
#define WITH_ALIAS(name) extern __typeof__(name) p##name __attribute__((alias(#name)))

/* ---- errors.c ---- */

enum { LAST_ERROR_BYTES = 4096 };

/* Java writes here too. The last byte stays 0, so a reader needs no lock. */
extern char last_error[LAST_ERROR_BYTES];

/* Sets the last error, and returns the code. */
ncclResult_t fail(ncclResult_t code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* ---- exit.c ---- */

/* Takes what Nccl.prepareExit has returned. */
void exit_keep_comms(void *records);

/* Once the JVM has stopped, these stand in for ncclCommAbort, and for Finalize and Destroy. */
ncclResult_t exit_abort(ncclComm_t handle);
ncclResult_t exit_close(ncclComm_t handle);

/* ---- install.c ---- */

enum { PATH_BYTES = 3 * 4096 };

/* These set the last error if they return false. */
bool find_class_path(char path[PATH_BYTES]);
bool find_jvm(char path[PATH_BYTES]);

/* The archive of classes, if there is one. A JVM passes over one that does not fit. */
bool find_archive(char path[PATH_BYTES]);

/* ---- signals.c ---- */

void signals_before_jvm(void);
void signals_after_jvm(void);

/* The option that the JVM must start with, after signals_before_jvm. */
char *signals_jvm_option(void);

/* Has SIGPIPE no longer end the process, for a JDK whose writes to sockets raise it. */
void signals_drop_sigpipe(void);

/* Gives the JVM back the signals that the program has taken from it. Cheap. */
void signals_reclaim(void);

/* Ends the process by the fault that the program's handler has just reported, if there is one. */
void signals_finish_fault(void);

/* ---- sockets.c ---- */

/* Comes after the JVM's start, and before signals_after_jvm. */
void sockets_adapt(JNIEnv *env);

/* ---- jvm.c ---- */

/* A static method of io.jccl.nccl.Nccl that returns an int. */
struct method {
  const char *name;
  const char *signature;
  _Atomic(jmethodID) id;
};

/* Calls it, after starting the JVM if need be. A pointer or a size_t is passed for a J. */
ncclResult_t call_java(struct method *method, ...);

#define JAVA(name, parameters, ...)                                  \
  ({                                                                 \
    static struct method method = {name, "(" parameters ")I", NULL}; \
    call_java(&method, ##__VA_ARGS__);                               \
  })

/* Whether the process is exiting, and the JVM has been stopped. */
bool jvm_has_ended(void);

#endif
