#include "client/sdk/owned_results.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/engine/step.h"
#include "tombola/tombola.h"

#define ARRAY(name, shape) \
  {#name, offsetof(tombola_results, name), sizeof *((tombola_results *)0)->name, shape},
#define SLOT_ARRAY(name, field) ARRAY(name, TB_PER_SLOT)
#define ROW_ARRAY(name, field) ARRAY(name, TB_PER_ROW)

static const struct array {
  const char *name;
  size_t offset, item_size;
  tb_array_shape shape;
} arrays[] = {TB_SLOT_RESULTS(SLOT_ARRAY) TB_ROW_RESULTS(ROW_ARRAY) TB_OTHER_RESULTS(ARRAY)};

void tb_owned_results_init(tb_owned_results *self) {
  self->results.size = sizeof self->results;
  self->results.storage = self;
}

void tb_owned_results_release(tb_owned_results *self) {
  tb_arena_free(&self->arrays);
  tb_arena_free(&self->endings);
}

tombola_results *tombola_results_new(void) {
  tb_owned_results *self = calloc(1, sizeof *self);
  if (!self) return NULL;
  tb_owned_results_init(self);
  return &self->results;
}

void tombola_results_free(tombola_results *results) {
  tb_owned_results *self = results ? results->storage : NULL;
  if (!self) return;
  tb_owned_results_release(self);
  free(self);
}

size_t tb_result_array_named(const char *name) {
  size_t index = 0;
  while (index < TB_RESULT_ARRAYS && strcmp(arrays[index].name, name) != 0) index++;
  return index;
}

tb_array_bytes tb_owned_array_at(const tb_owned_results *self, size_t index) {
  const struct array *array = &arrays[index];
  tb_array_bytes bytes = {.size = self->lengths[array->shape] * array->item_size};
  memcpy((void *)&bytes.data, (const char *)&self->results + array->offset, sizeof bytes.data);
  return bytes;
}

/* ---- Strides ------------------------------------------------------------------------------- */

static bool has_fixed_top_stride(const tb_owned_results *self) {
  const tombola_results *results = &self->results;
  return self->fixes_top_stride || results->device_top_tokens || results->device_top_tokens64 ||
         results->device_top_logprobs;
}

static bool has_fixed_token_stride(const tb_owned_results *self) {
  const tombola_results *results = &self->results;
  return self->fixes_token_stride || results->device_tokens || results->device_tokens64 ||
         results->device_logprobs || results->device_ranks || results->device_top_tokens ||
         results->device_top_tokens64 || results->device_top_logprobs;
}

static uint32_t at_least_one(uint32_t count) { return count ? count : 1; }

uint32_t tb_owned_slot_limit(const tb_owned_results *self, const tombola_step *step) {
  if (has_fixed_token_stride(self)) return at_least_one(self->results.token_stride);
  const bool any_width_fits = step->row_count <= TOMBOLA_MAX_LOGPROBS / TOMBOLA_MAX_BEAM_WIDTH;
  return any_width_fits ? 0 : TOMBOLA_MAX_LOGPROBS / step->row_count;
}

tombola_status tb_check_strides(uint32_t rows, uint32_t token_stride, uint32_t top_stride,
                                tombola_error *error) {
  const uint64_t slots = (uint64_t)rows * at_least_one(token_stride);
  if (slots <= TOMBOLA_MAX_LOGPROBS && slots * top_stride <= TOMBOLA_MAX_LOGPROBS)
    return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "rows * token_stride * top_stride is above %d",
                 TOMBOLA_MAX_LOGPROBS);
}

/* ---- Making room --------------------------------------------------------------------------- */

/* Moves every array that is too short for `lengths`, or none if memory runs out. */
static bool grow(tb_owned_results *self, const size_t lengths[TB_EXTENTS]) {
  size_t capacities[TB_EXTENTS];
  for (size_t i = 0; i < TB_EXTENTS; i++) {
    const size_t doubled = 2 * self->capacities[i];
    capacities[i] = lengths[i] > doubled ? lengths[i] : doubled;
    if (lengths[i] <= self->capacities[i]) capacities[i] = 0;
  }
  void *moved[TB_RESULT_ARRAYS];
  for (size_t i = 0; i < TB_RESULT_ARRAYS; i++) {
    const size_t capacity = capacities[arrays[i].shape];
    moved[i] = capacity ? tb_arena_take(&self->arrays, capacity, arrays[i].item_size) : NULL;
    if (capacity && !moved[i]) return false;
  }
  for (size_t i = 0; i < TB_RESULT_ARRAYS; i++)
    if (moved[i])
      memcpy((char *)&self->results + arrays[i].offset, (const void *)&moved[i], sizeof *moved);
  for (size_t i = 0; i < TB_EXTENTS; i++)
    if (capacities[i]) self->capacities[i] = capacities[i];
  return true;
}

/* Sets the strides, the lengths that follow from them and the other `lengths`, or changes nothing.
 */
static tombola_status resize(tb_owned_results *self, size_t lengths[TB_EXTENTS],
                             uint32_t token_stride, uint32_t top_stride, tombola_error *error) {
  TB_TRY(tb_check_strides((uint32_t)lengths[TB_PER_ROW], token_stride, top_stride, error));
  lengths[TB_PER_SLOT] = lengths[TB_PER_ROW] * token_stride;
  lengths[TB_PER_TOP_ENTRY] = lengths[TB_PER_SLOT] * top_stride;
  bool fits = true;
  for (size_t i = 0; i < TB_EXTENTS; i++) fits &= lengths[i] <= self->capacities[i];
  if (!fits && !grow(self, lengths)) return TB_NO_MEMORY(error);
  memcpy(self->lengths, lengths, sizeof self->lengths);
  self->results.token_stride = token_stride;
  self->results.top_stride = top_stride;
  return TOMBOLA_OK;
}

void tb_owned_results_empty(tb_owned_results *self) {
  memset(self->lengths, 0, sizeof self->lengths);
  self->results.row_count = self->results.change_count = 0;
  self->results.scores_capacity = 0;
}

tombola_status tb_owned_results_reserve(tb_owned_results *self, const tombola_step *step,
                                        const size_t *score_count, tombola_error *error) {
  tombola_results *results = &self->results;
  const size_t rows = step->row_count, scores = score_count ? *score_count : 0;
  size_t lengths[TB_EXTENTS] = {[TB_PER_ROW] = rows,
                                [TB_PER_ROW_WITH_ENDINGS] = self->omits_endings ? 0 : rows,
                                [TB_PER_CHANGE] = step->change_count,
                                [TB_PER_SCORE_START] = scores ? rows + 1 : 0,
                                [TB_PER_SCORE] = scores};
  const uint32_t token_stride =
      has_fixed_token_stride(self) ? results->token_stride : tb_longest_row(step);
  results->kept_stride = 0;
  const tombola_status status = resize(self, lengths, at_least_one(token_stride),
                                       has_fixed_top_stride(self) ? results->top_stride : 0, error);
  if (status) {
    tb_owned_results_empty(self);
    return status;
  }
  self->has_search = false;
  results->row_count = step->row_count;
  results->change_count = step->change_count;
  results->scores_capacity = scores;
  return TOMBOLA_OK;
}

static tombola_status widen_for_kept_tokens(tb_owned_results *self, size_t lengths[TB_EXTENTS],
                                            uint32_t stride, tombola_error *error) {
  lengths[TB_PER_KEPT_ENTRY] = lengths[TB_PER_SLOT] * stride;
  if (lengths[TB_PER_KEPT_ENTRY] > TOMBOLA_MAX_LOGPROBS)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "rows * token_stride * kept_tokens is above %d",
                   TOMBOLA_MAX_LOGPROBS);
  TB_TRY(resize(self, lengths, self->results.token_stride, self->results.top_stride, error));
  self->results.kept_stride = stride;
  return TOMBOLA_OK;
}

tombola_status tb_owned_results_widen(tb_owned_results *self, const tombola_step *step,
                                      const tb_outcome *outcome, tombola_error *error) {
  if (!outcome->beam_width && !outcome->top_logprobs && !outcome->kept_tokens) return TOMBOLA_OK;
  self->has_search = outcome->beam_width;
  size_t lengths[TB_EXTENTS];
  memcpy(lengths, self->lengths, sizeof lengths);
  const tombola_results *results = &self->results;
  /* The tokens matter most, so they get their room first. A search past the limit has failed. */
  const uint32_t limit = tb_owned_slot_limit(self, step);
  const uint32_t width = limit && limit < outcome->beam_width ? limit : outcome->beam_width;
  tombola_status status = TOMBOLA_OK;
  if (width > results->token_stride)
    status = resize(self, lengths, width, results->top_stride, error);
  if (!status && !has_fixed_top_stride(self))
    status = resize(self, lengths, results->token_stride, outcome->top_logprobs, error);
  if (!status && outcome->kept_tokens)
    status = widen_for_kept_tokens(self, lengths, outcome->kept_tokens, error);
  return tb_locate(status, error, "the step has run, but its results are cut short");
}
