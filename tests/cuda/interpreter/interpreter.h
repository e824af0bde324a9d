/* Runs sm_90 machine code behind the stand-in for CUDA, and models its time on an H100. A race, a
 * bad access, a deadlock or an unknown instruction is described on standard error, and aborts.
 * docs/gpu-model.md gives the method and its limits.
 *
 * TOMBOLA_INTERPRETER_RACES=0 or 1 overrides tb_interpreter_check_races.
 * TOMBOLA_INTERPRETER_PROFILE=FILE adds each launch's profile to the file; - is standard error. */
#ifndef TOMBOLA_TESTS_CUDA_INTERPRETER_INTERPRETER_H
#define TOMBOLA_TESTS_CUDA_INTERPRETER_INTERPRETER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tests/cuda/interpreter/counts.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As machine_code.bzl embeds it. */
typedef struct tb_machine_code {
  const char *cubin;
  size_t cubin_bytes;
  const char *listing;
} tb_machine_code;

/* Gives the rows of the step that a launch with this parameter belongs to. */
typedef uint32_t tb_row_counter(const void *parameter);

/* The kernel with this name in the source, for tb_launch.kernel. `count_rows` may be NULL. */
const void *tb_interpreter_kernel(const tb_machine_code *code, const char *name,
                                  tb_row_counter *count_rows);

/* Gives the stand-in an H100's 132 SMs and turns the race check off, as for timing. Call it before
 * opening a handle. tb_stand_in_set_multiprocessors sets any other number. */
void tb_interpreter_model_h100(void);
/* It starts on. It changes no modelled time. */
void tb_interpreter_check_races(bool on);

enum { TB_COUNTED_LAUNCHES = 8 };

/* A step is the launches on one stream with no event recorded on it, and no wait for it, between
 * them. The back end's check on opening is not one. */
typedef struct tb_modelled_step {
  double microseconds; /* of all its launches, and 1.5 for each after the first */
  uint32_t rows;
  uint32_t launch_count;                          /* 0 if no step has run */
  tb_launch_counts launches[TB_COUNTED_LAUNCHES]; /* the first ones */
} tb_modelled_step;

/* The stand-in runs work only when it is waited for, so wait first. */
tb_modelled_step tb_interpreter_last_step(void);

/* While set, launches run but are neither counted nor profiled. */
void tb_interpreter_leave_uncounted(bool on);

#ifdef __cplusplus
}
#endif

#endif
