/* Shares the signals of faults between the JVM, which makes them on purpose, and the program.
 *
 * The JVM sees a fault first, and passes on those that are not its own to the handler that it
 * found. That is forward(), so that a crash of the program looks as it would without a JVM.
 *
 * SIGPIPE and SIGXFSZ, which the JVM would drop, are the program's alone once the JVM has started.
 * sockets.c keeps jccl from raising SIGPIPE. */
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

/* The signals of a write that fails. */
static struct write_signal {
  int signal;
  struct sigaction program; /* from before the JVM */
} write_signals[] = {{.signal = SIGPIPE}, {.signal = SIGXFSZ}};

#define EACH_WRITE_SIGNAL(w) (struct write_signal *w = write_signals; w < write_signals + 2; w++)

static bool drops_sigpipe;

/* The JVM uses SIGUSR2 only for profilers, and batch systems send it to programs. */
static struct sigaction user_signal;
static bool has_begun; /* false if no JVM was found */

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

static void do_nothing(int signal) { (void)signal; }

/* While the JVM starts, a handler stands in for the default action or for an ignore. Otherwise the
 * JVM would install its own, even with the option below. */
static void stand_in(const struct write_signal *write) {
  void (*handler)(int) = write->program.sa_handler;
  if (handler != SIG_DFL && handler != SIG_IGN) return;
  struct sigaction same = {.sa_handler = handler == SIG_DFL ? die_by : do_nothing,
                           .sa_flags = SA_RESTART};
  sigaction(write->signal, &same, NULL);
}

/* Leaves alone an action that another thread of the program has set meanwhile. */
static void give_back(const struct write_signal *write) {
  struct sigaction now, action = write->program;
  sigaction(write->signal, NULL, &now);
  if (write->signal == SIGPIPE && drops_sigpipe && action.sa_handler == SIG_DFL) {
    action.sa_handler = do_nothing;
    action.sa_flags = SA_RESTART;
  }
  if (now.sa_handler == die_by || now.sa_handler == do_nothing ||
      now.sa_handler == faults[0].jvm.sa_handler) {
    sigaction(write->signal, &action, NULL);
  }
}

void signals_drop_sigpipe(void) { drops_sigpipe = true; }

/* libjsig keeps for the JVM every signal that the JVM sets, so the JVM must not set these two. With
 * this option it sets none that has a handler. So faults have none until the JVM has started. */
char *signals_jvm_option(void) {
  return has_libjsig ? "-XX:+AllowUserSignalHandlers" : "-XX:-AllowUserSignalHandlers";
}

static const struct sigaction FORWARD = {.sa_sigaction = forward,
                                         .sa_flags = SA_SIGINFO | SA_NODEFER};

void signals_before_jvm(void) {
  has_begun = true;
  has_libjsig = dlsym(RTLD_DEFAULT, "JVM_begin_signal_setting") != NULL;
  sigaction(SIGUSR2, NULL, &user_signal);
  struct sigaction none = {.sa_handler = SIG_DFL};
  for EACH_FAULT(fault) sigaction(fault->signal, has_libjsig ? &none : &FORWARD, &fault->first);
  for EACH_WRITE_SIGNAL(write) {
    sigaction(write->signal, NULL, &write->program);
    stand_in(write);
  }
}

void signals_after_jvm(void) {
  if (!has_begun) return;
  sigaction(SIGUSR2, &user_signal, NULL);
  for EACH_FAULT(fault) sigaction(fault->signal, has_libjsig ? &FORWARD : NULL, &fault->jvm);
  for EACH_WRITE_SIGNAL(write) give_back(write);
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
