/* Shares the signals of faults between the JVM, which makes them on purpose, and the program.
 *
 * The JVM sees a fault first, and passes on those that are not its own to the handler that it
 * found. That is forward(), so that a crash of the program looks as it would without a JVM. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

static struct fault {
  int signal;
  struct sigaction first; /* the program's, from before the JVM */
  struct sigaction jvm;
  struct sigaction late; /* the program's, if it took the signal from the JVM */
  atomic_bool has_late;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}, {.signal = SIGFPE}, {.signal = SIGILL}};

#define EACH_FAULT(f) (struct fault *f = faults; f < faults + sizeof faults / sizeof *f; f++)

/* The JVM uses SIGUSR2 only for profilers, and batch systems send it to programs. */
static struct sigaction user_signal;
static bool has_user_signal;

/* With libjsig preloaded, the program cannot take a signal from the JVM. */
static bool has_libjsig;

static atomic_int last_forwarded;

/* By system call, which libjsig cannot intercept. All zeros are the default action. */
static void die_by(int signal) {
  long default_action[8] = {0};
  syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(long));
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
  raise(signal);
}

static void forward(int signal, siginfo_t *info, void *context) {
  struct fault *fault = faults;
  while (fault->signal != signal) fault++;
  last_forwarded = signal;
  /* A late handler runs once: it passes the fault back to the JVM, which it found installed. */
  struct sigaction *to = atomic_exchange(&fault->has_late, false) ? &fault->late : &fault->first;
  struct sigaction action = *to;
  if (action.sa_flags & SA_RESETHAND) to->sa_handler = SIG_DFL;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    die_by(signal);
  } else if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

void signals_finish_fault(void) {
  if (last_forwarded != 0) die_by(last_forwarded);
}

void signals_before_jvm(void) {
  has_libjsig = dlsym(RTLD_DEFAULT, "JVM_begin_signal_setting") != NULL;
  has_user_signal = sigaction(SIGUSR2, NULL, &user_signal) == 0;
  struct sigaction ours = {.sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_NODEFER};
  for EACH_FAULT(fault) sigaction(fault->signal, &ours, &fault->first);
}

void signals_after_jvm(void) {
  if (has_user_signal) sigaction(SIGUSR2, &user_signal, NULL); /* not if no JVM was found */
  for EACH_FAULT(fault) sigaction(fault->signal, NULL, &fault->jvm);
}

/* Looks once in each tick of the coarse clock, which is a few milliseconds. */
void signals_reclaim(void) {
  static atomic_long last_tick;
  if (has_libjsig) return;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (last_tick == now.tv_nsec || atomic_exchange(&last_tick, now.tv_nsec) == now.tv_nsec) return;
  for EACH_FAULT(fault) {
    struct sigaction found;
    sigaction(fault->signal, &fault->jvm, &found);
    if (found.sa_handler != fault->jvm.sa_handler) {
      fault->late = found;
      fault->has_late = true;
    }
  }
}
