/* A host program may flush denormals, round another way or trap. Calls that compute set the IEEE
 * default for their thread, and restore what they found. The compiler does not know that arithmetic
 * depends on the mode, so keep that arithmetic in a function that it does not inline. */
#ifndef TOMBOLA_CORE_BASE_FLOAT_MODE_H
#define TOMBOLA_CORE_BASE_FLOAT_MODE_H

#ifdef __x86_64__
#include <xmmintrin.h>

/* fesetenv would also reload the x87 unit, which is slow and unused. */
typedef unsigned tb_float_mode;

static inline tb_float_mode tb_float_mode_enter(void) {
  const tb_float_mode found = _mm_getcsr();
  if ((found & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK) _mm_setcsr(_MM_MASK_MASK);
  return found;
}

static inline void tb_float_mode_leave(const tb_float_mode *found) { _mm_setcsr(*found); }

#else
#include <fenv.h>

typedef fenv_t tb_float_mode;

static inline tb_float_mode tb_float_mode_enter(void) {
  tb_float_mode found;
  (void)fegetenv(&found);
  (void)fesetenv(FE_DFL_ENV);
  return found;
}

static inline void tb_float_mode_leave(const tb_float_mode *found) { (void)fesetenv(found); }

#endif
#endif
