/* Manages the JVM that is embedded in the host program. The first call that needs the JVM starts
 * it. A forked child cannot use it, and an exit handler halts it. */
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

static _Atomic enum { UNSTARTED, STARTING, RUNNING, FAILED, FORKED, STOPPED } state;

/* These are set before the state becomes RUNNING or FAILED. */
static JavaVM *vm;
static jclass nccl_class;
static jmethodID report_method;
static char start_error[LAST_ERROR_BYTES];

static sem_t started, exiting, halted;
static int exit_status; /* set before `exiting` is posted */
static pthread_key_t detach_key;

/* The number of threads that are in Java, spread over counters that share no cache line. */
enum { COUNTERS = 64 };
static struct {
  _Alignas(128) atomic_int threads;
} in_java[COUNTERS];

/* Whether the exit handler has aborted the calls that were still waiting. */
static atomic_bool has_aborted_calls;

static _Thread_local struct thread_state {
  JNIEnv *env;
  atomic_int *counter;
} thread_state;

bool jvm_has_stopped(void) { return state == STOPPED; }

static _Noreturn void block_forever(void) {
  for (;;) pause();
}

static void await_semaphore(sem_t *semaphore) { TEMP_FAILURE_RETRY(sem_wait(semaphore)); }

/* ---- Starting ---- */

static void fail_start(void) {
  memcpy(start_error, last_error, sizeof start_error);
  fprintf(stderr, "jccl: %s\n", start_error);
  state = FAILED;
}

/* The JVM's abort hook. A JVM that cannot start would end the process, so its thread reports the
 * failure and blocks here instead. */
static void on_jvm_abort(void) {
  signals_reraise_fault();
  if (state != STARTING) return;
  fail(ncclSystemError, "the JVM could not start; see its message, and check JAVA_TOOL_OPTIONS");
  fail_start();
  sem_post(&started);
  block_forever();
}

/* The JVM's exit hook. All Java threads are stopped when it is called, and they stay stopped
 * because it never returns. */
static void on_jvm_exit(jint status) {
  (void)status;
  on_jvm_abort();
  sem_post(&halted);
  block_forever();
}

/* Returns the value for -Xss. It follows the stack limit, because the JVM puts a guard page that
 * far down the main thread's stack. */
static unsigned long stack_megabytes(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  rlim_t megabytes = limit.rlim_cur >> 20;
  return megabytes < 8 ? 8 : megabytes > 256 ? 256 : megabytes;
}

static JNIEnv *create_vm(void *library, const char *jars) {
  char class_path[PATH_BYTES + 32], stack[32], archive[PATH_BYTES + 32] = "-XX:SharedArchiveFile=";
  /* Naming a missing archive would also turn off the JDK's default archive. */
  if (!find_cds_archive(strchr(archive, 0))) strcpy(archive, "-Xshare:auto");
  snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", jars);
  snprintf(stack, sizeof stack, "-Xss%lum", stack_megabytes());
  JavaVMOption options[] = {
      {class_path, NULL},
      {stack, NULL},
      {archive, NULL},
      {"--add-modules=jdk.incubator.vector", NULL},
      {"--enable-native-access=ALL-UNNAMED", NULL},
      {"-Xrs", NULL}, /* the program keeps its own handling of Ctrl-C and SIGTERM */
      {signals_jvm_option(), NULL},
      {"-XX:+UseSerialGC", NULL},
      {"-Xms24m", NULL},
      {"-Xmn16m", NULL},
      {"-Xmx1g", NULL},
      {"-XX:MaxDirectMemorySize=1t", NULL},
      {"-XX:Tier3LoadFeedback=1000", NULL}, /* compiling init must not delay compiling calls */
      /* Code that collects a profile is several times slower, and far more so in several threads.
       * A short program would run nothing else. C2 still compiles hot methods without one. */
      {"-XX:+UnlockDiagnosticVMOptions", NULL},
      {"-XX:-C1ProfileBranches", NULL},
      {"-XX:-C1ProfileCalls", NULL},
      {"-XX:-C1ProfileCheckcasts", NULL},
      {"-XX:-C1ProfileInlinedCalls", NULL},
      {"-XX:-C1ProfileVirtualCalls", NULL},
      /* C2 would otherwise test for null by a fault, which could reach a handler that the program
       * has just installed. Only safepoints then cause faults. */
      {"-XX:-ImplicitNullChecks", NULL},
      {"-XX:-UsePerfData", NULL},
      {"-XX:+DisableAttachMechanism", NULL},
      {"-XX:+DisplayVMOutputToStderr", NULL},
      {"-XX:+SuppressFatalErrorMessage", NULL}, /* the JVM must not report the program's crash */
      {"-XX:UserThreadWaitAttemptsAtExit=0", NULL},
      {"-Xlog:disable", NULL},
      {"abort", on_jvm_abort},
      {"exit", on_jvm_exit},
  };
  JavaVMInitArgs arguments = {JNI_VERSION_21, sizeof options / sizeof *options, options, false};
  jint (*create_jvm)(JavaVM **, JNIEnv **, void *) = dlsym(library, "JNI_CreateJavaVM");
  JNIEnv *env;
  jint status = create_jvm(&vm, &env, &arguments);
  if (status == JNI_OK) return env;
  fail(ncclSystemError, "the JVM could not start (JNI error %d); check JAVA_TOOL_OPTIONS", status);
  return NULL;
}

static bool init_nccl_class(JNIEnv *env) {
  jclass found = (*env)->FindClass(env, "io/jccl/nccl/Nccl");
  if (found == NULL) {
    (*env)->ExceptionDescribe(env);
    fail(ncclSystemError, "the jars of libnccl.so.2 cannot be loaded; install jccl again");
    return false;
  }
  nccl_class = (*env)->NewGlobalRef(env, found);
  report_method =
      (*env)->GetStaticMethodID(env, nccl_class, "reportError", "(Ljava/lang/Throwable;)I");
  jmethodID start = (*env)->GetStaticMethodID(env, nccl_class, "start", "(JI)V");
  (*env)->CallStaticVoidMethod(env, nccl_class, start, last_error, LAST_ERROR_BYTES);
  return true;
}

static JNIEnv *load_jvm(void) {
  char jars[PATH_BYTES], file[PATH_BYTES];
  if (dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD) != NULL) {
    fail(ncclSystemError, "this process has a JVM already; in it, use jccl's Java API");
    return NULL;
  }
  if (!find_class_path(jars) || !find_jvm(file)) return NULL;
  void *library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
  if (library == NULL) {
    fail(ncclSystemError, "cannot load the JVM: %s", dlerror());
    return NULL;
  }
  signals_before_jvm();
  JNIEnv *env = create_vm(library, jars);
  if (env != NULL) sockets_patch_jdk(env);
  return env != NULL && init_nccl_class(env) ? env : NULL;
}

static bool is_any_thread_in_java(void) {
  for (int i = 0; i < COUNTERS; i++) {
    if (in_java[i].threads != 0) return true;
  }
  return false;
}

/* Waits for all threads to return from Java, and returns whether they did so in time. */
static bool await_calls(int millis) {
  while (millis-- > 0 && is_any_thread_in_java()) usleep(1000);
  return !is_any_thread_in_java();
}

static void call_void_method(JNIEnv *env, const char *name) {
  (*env)->CallStaticVoidMethod(env, nccl_class,
                               (*env)->GetStaticMethodID(env, nccl_class, name, "()V"));
  (*env)->ExceptionClear(env);
}

/* A thread that is in Java when the JVM halts never returns, and a destructor may join that thread.
 * So short calls get time to finish first, and calls that wait for a peer are aborted. */
static void stop_java(JNIEnv *env) {
  if (!await_calls(200)) {
    has_aborted_calls = true;
    call_void_method(env, "interruptAll");
    await_calls(1000);
  }
  jmethodID prepare_exit = (*env)->GetStaticMethodID(env, nccl_class, "prepareExit", "(I)J");
  jlong records = (*env)->CallStaticLongMethod(env, nccl_class, prepare_exit, exit_status);
  if (!(*env)->ExceptionCheck(env)) exit_set_records((void *)records);
  (*env)->ExceptionClear(env);
  call_void_method(env, "halt");
}

/* Creates the JVM, and stops it at exit. This is a thread of the library's own, because the
 * caller's thread may have a small stack or end soon. */
static void *jvm_main_thread(void *unused) {
  (void)unused;
  JNIEnv *env = load_jvm();
  if (env == NULL) fail_start();
  sem_post(&started);
  if (env == NULL) return NULL;
  await_semaphore(&exiting);
  stop_java(env);
  return NULL;
}

/* ---- Fork and exit ---- */

static void on_fork_in_child(void) {
  if (state != FAILED) state = FORKED;
}

/* Runs before the JVM's static destructors, after which a garbage collection would crash. */
static void stop_jvm_at_exit(int status, void *unused) {
  (void)unused;
  if (state != RUNNING) return;
  exit_status = status;
  state = STOPPED;
  sem_post(&exiting);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 4;
  TEMP_FAILURE_RETRY(sem_timedwait(&halted, &deadline));
}

static void detach_thread(void *counter) {
  atomic_fetch_add((atomic_int *)counter, 1);
  if (state == RUNNING) (*vm)->DetachCurrentThread(vm);
  atomic_fetch_sub((atomic_int *)counter, 1);
  thread_state.env = NULL;
}

static void start(void) {
  pthread_atfork(NULL, NULL, on_fork_in_child);
  state = STARTING;
  sem_init(&started, 0, 0);
  sem_init(&exiting, 0, 0);
  sem_init(&halted, 0, 0);
  pthread_key_create(&detach_key, detach_thread);
  char *locale = strdup(setlocale(LC_ALL, NULL)); /* the JVM sets the environment's locale */
  pthread_t thread;
  int error = pthread_create(&thread, NULL, jvm_main_thread, NULL);
  if (error == 0) {
    pthread_detach(thread);
    await_semaphore(&started);
  } else {
    fail(ncclSystemError, "cannot start a thread for the JVM: %s", strerror(error));
    fail_start();
  }
  signals_after_jvm();
  setlocale(LC_ALL, locale);
  free(locale);
  if (state == STARTING) {
    on_exit(stop_jvm_at_exit, NULL);
    state = RUNNING;
  }
}

/* ---- Calling ---- */

static ncclResult_t attach_thread(struct thread_state *self) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (state <= STARTING) pthread_once(&once, start);
  switch (state) {
  case FAILED:
    return fail(ncclSystemError, "%s", start_error);
  case FORKED:
    return fail(ncclInvalidUsage, "this process was forked from one that used libnccl.so.2, and"
                                  " cannot use it; fork before the first call, or spawn");
  case STOPPED:
    return fail(ncclInvalidUsage, "the process is exiting, and libnccl.so.2 has stopped");
  default:
    break;
  }
  if ((*vm)->AttachCurrentThreadAsDaemon(vm, (void **)&self->env, NULL) != JNI_OK) {
    return fail(ncclSystemError, "the JVM refused this thread; its stack may be too small");
  }
  pthread_setspecific(detach_key, self->counter);
  return ncclSuccess;
}

/* Calls Java to turn the pending exception into a result code and the last error. */
static ncclResult_t report_exception(JNIEnv *env) {
  jthrowable thrown = (*env)->ExceptionOccurred(env);
  (*env)->ExceptionClear(env);
  ncclResult_t code = (*env)->CallStaticIntMethod(env, nccl_class, report_method, thrown);
  (*env)->DeleteLocalRef(env, thrown);
  if (!(*env)->ExceptionCheck(env)) return code;
  (*env)->ExceptionClear(env);
  return fail(ncclSystemError, "the JVM is out of memory, or this thread is out of stack");
}

static ncclResult_t invoke(JNIEnv *env, struct method *method, va_list arguments) {
  signals_reinstall();
  if (method->id == NULL) {
    method->id = (*env)->GetStaticMethodID(env, nccl_class, method->name, method->signature);
    if (method->id == NULL) return report_exception(env);
  }
  ncclResult_t result = (*env)->CallStaticIntMethodV(env, nccl_class, method->id, arguments);
  return (*env)->ExceptionCheck(env) ? report_exception(env) : result;
}

ncclResult_t call_java(struct method *method, ...) {
  static atomic_uint thread_count;
  struct thread_state *self = &thread_state;
  if (self->counter == NULL) self->counter = &in_java[thread_count++ % COUNTERS].threads;
  atomic_fetch_add(self->counter, 1);
  ncclResult_t result = state == RUNNING && self->env != NULL ? ncclSuccess : attach_thread(self);
  bool enters_java = result == ncclSuccess;
  if (enters_java) {
    va_list arguments;
    va_start(arguments, method);
    result = invoke(self->env, method, arguments);
    va_end(arguments);
  }
  atomic_fetch_sub(self->counter, 1);
  /* The program might react to the error of an aborted call by exiting with another status. The
   * delay lets the process end first, unless an exit handler joins this thread. */
  if (enters_java && has_aborted_calls) sleep(2);
  return result;
}
