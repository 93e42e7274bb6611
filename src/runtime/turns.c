#include "runtime/turns.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "support/cancel.h"

bool turn_begin(Turns *turns, const bool *cancel) {
  static const struct timespec between_looks = {.tv_nsec = 20000000};
  pid_t own = getpid();
  while (atomic_exchange(&turns->holder, own) == own) {
    if (cancel_is_requested(cancel)) return false;
    turns->waiter_count++;
    syscall(SYS_futex, &turns->holder, FUTEX_WAIT_PRIVATE, own, &between_looks, NULL, 0);
    turns->waiter_count--;
  }
  return true;
}

void turn_end(Turns *turns) {
  turns->holder = 0;
  if (turns->waiter_count) syscall(SYS_futex, &turns->holder, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
