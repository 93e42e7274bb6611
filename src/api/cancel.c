#include "support/cancel.h"

#include "tegula/tegula.h"

const tegula_cancel *tegula_cancel_watch(const tegula_cancel *cancel) {
  return (const tegula_cancel *)cancel_watch(cancel ? &cancel->is_requested : NULL);
}

void tegula_cancel_request(tegula_cancel *cancel) {
  if (cancel) __atomic_store_n(&cancel->is_requested, true, __ATOMIC_RELAXED);
}
