/* Shares the fault signals between the program and the JVM, which causes faults on purpose.
 *
 * The JVM sees a fault first, and passes one that it did not cause to the handler that was
 * installed before it. That handler is forward(), which makes a crash of the program look as it
 * would without a JVM.
 *
 * The JVM would ignore SIGPIPE and SIGXFSZ, so the program's actions for them are restored once the
 * JVM has started. sockets.c keeps jccl from raising SIGPIPE. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

static struct fault {
  int signal;
  struct sigaction original; /* the program's action from before the JVM started */
  struct sigaction jvm;
  struct sigaction replacement; /* the program's action, if it has replaced the JVM's */
  atomic_bool has_replacement;
} faults[] = {{.signal = SIGSEGV}, {.signal = SIGBUS}, {.signal = SIGFPE}, {.signal = SIGILL}};

#define EACH_FAULT(f) (struct fault *f = faults; f < faults + sizeof faults / sizeof *f; f++)

/* The signals that a failed write raises. */
static struct write_signal {
  int signal;
  struct sigaction program; /* the program's action from before the JVM started */
} write_signals[] = {{.signal = SIGPIPE}, {.signal = SIGXFSZ}};

#define EACH_WRITE_SIGNAL(w) (struct write_signal *w = write_signals; w < write_signals + 2; w++)

static bool ignores_sigpipe;

/* The program keeps SIGUSR2: batch systems send it to programs, and the JVM uses it only for
 * profilers. */
static struct sigaction program_sigusr2;
static bool has_saved_actions; /* false if no JVM was found */

/* With libjsig preloaded, the program cannot replace the JVM's handlers. */
static bool has_libjsig;

static atomic_int last_forwarded;

/* Restores the default action and raises the signal. It uses the raw system call, which libjsig
 * cannot intercept. A structure of zeros means the default action. */
static void die_by_signal(int signal) {
  long default_action[8] = {0};
  syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(long));
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, signal);
  pthread_sigmask(SIG_UNBLOCK, &mask, NULL);
  raise(signal);
}

static void forward(int signal, siginfo_t *info, void *context) {
  struct fault *fault = faults;
  while (fault->signal != signal) fault++;
  last_forwarded = signal;
  /* A replacement handler runs only once, since it passes the fault on to the handler that it
   * replaced, which is the JVM's. */
  struct sigaction *target =
      atomic_exchange(&fault->has_replacement, false) ? &fault->replacement : &fault->original;
  struct sigaction action = *target;
  if (action.sa_flags & SA_RESETHAND) target->sa_handler = SIG_DFL;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    die_by_signal(signal);
  } else if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

void signals_reraise_fault(void) {
  if (last_forwarded != 0) die_by_signal(last_forwarded);
}

static void do_nothing(int signal) { (void)signal; }

/* While the JVM starts, a handler that has the same effect replaces SIG_DFL or SIG_IGN. Otherwise
 * the JVM would install its own handler, even with signals_jvm_option. */
static void install_placeholder(const struct write_signal *write) {
  void (*handler)(int) = write->program.sa_handler;
  if (handler != SIG_DFL && handler != SIG_IGN) return;
  struct sigaction placeholder = {.sa_handler = handler == SIG_DFL ? die_by_signal : do_nothing,
                                  .sa_flags = SA_RESTART};
  sigaction(write->signal, &placeholder, NULL);
}

/* Restores the program's action, unless another thread of the program has set a new one
 * meanwhile. */
static void restore_action(const struct write_signal *write) {
  struct sigaction current, action = write->program;
  sigaction(write->signal, NULL, &current);
  if (write->signal == SIGPIPE && ignores_sigpipe && action.sa_handler == SIG_DFL) {
    action.sa_handler = do_nothing;
    action.sa_flags = SA_RESTART;
  }
  if (current.sa_handler == die_by_signal || current.sa_handler == do_nothing ||
      current.sa_handler == faults[0].jvm.sa_handler) {
    sigaction(write->signal, &action, NULL);
  }
}

void signals_ignore_sigpipe(void) { ignores_sigpipe = true; }

/* libjsig reserves every signal that the JVM sets a handler for, so the JVM must not set one for
 * SIGPIPE or SIGXFSZ. With this option it skips all signals that already have a handler. The fault
 * signals therefore get no handler until the JVM has started. */
char *signals_jvm_option(void) {
  return has_libjsig ? "-XX:+AllowUserSignalHandlers" : "-XX:-AllowUserSignalHandlers";
}

static const struct sigaction FORWARD = {.sa_sigaction = forward,
                                         .sa_flags = SA_SIGINFO | SA_NODEFER};

void signals_before_jvm(void) {
  has_saved_actions = true;
  has_libjsig = dlsym(RTLD_DEFAULT, "JVM_begin_signal_setting") != NULL;
  sigaction(SIGUSR2, NULL, &program_sigusr2);
  struct sigaction none = {.sa_handler = SIG_DFL};
  for EACH_FAULT(fault) sigaction(fault->signal, has_libjsig ? &none : &FORWARD, &fault->original);
  for EACH_WRITE_SIGNAL(write) {
    sigaction(write->signal, NULL, &write->program);
    install_placeholder(write);
  }
}

void signals_after_jvm(void) {
  if (!has_saved_actions) return;
  sigaction(SIGUSR2, &program_sigusr2, NULL);
  for EACH_FAULT(fault) sigaction(fault->signal, has_libjsig ? &FORWARD : NULL, &fault->jvm);
  for EACH_WRITE_SIGNAL(write) restore_action(write);
}

/* Checks at most once per tick of the coarse clock, which is a few milliseconds. */
void signals_reinstall(void) {
  static atomic_long last_tick;
  if (has_libjsig) return;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (last_tick == now.tv_nsec || atomic_exchange(&last_tick, now.tv_nsec) == now.tv_nsec) return;
  for EACH_FAULT(fault) {
    struct sigaction found;
    sigaction(fault->signal, &fault->jvm, &found);
    if (found.sa_handler != fault->jvm.sa_handler) {
      fault->replacement = found;
      fault->has_replacement = true;
    }
  }
}
