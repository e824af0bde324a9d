/* Uses the public SDK alone, so that it can be copied into any project. */
#include "tombola_llama.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t sequence = 1;

typedef struct adapter {
  tombola *handle;
  tombola_settings settings;
  uint32_t vocab_size;

  /* All the tokens accepted. A draw first tells the sequence of those that it has not had. */
  int32_t *accepted;
  size_t count, capacity, told;
  bool lost_one; /* for want of memory; only a reset mends that */
  bool added;
  bool has_seed; /* its sequence's, or its original's, which may have been picked */
  uint64_t seed;

  /* Room for a token array's two columns; there once the sampler has been applied. */
  int32_t *ids;
  float *logits;

  tombola_status status;
  tombola_error error;
} adapter;

static tombola_status fail(tombola_error *error, tombola_status status, const char *message) {
  if (error) (void)snprintf(error->message, sizeof error->message, "%s", message);
  return status;
}

static void accept_token(struct llama_sampler *sampler, llama_token token) {
  adapter *self = sampler->ctx;
  if (self->count == self->capacity) {
    const size_t capacity = 2 * self->capacity + 256;
    int32_t *grown = realloc(self->accepted, capacity * sizeof *grown);
    self->lost_one |= !grown;
    if (!grown) return;
    self->accepted = grown;
    self->capacity = capacity;
  }
  self->accepted[self->count++] = token;
}

static tombola_status catch_up(adapter *self) {
  if (self->lost_one) return fail(&self->error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
  if (self->added && self->told == self->count) return TOMBOLA_OK;
  tombola_settings settings = self->settings;
  if (self->has_seed) {
    settings.seed = self->seed;
    settings.seed_is_literal = true;
  }
  tombola_change change = {.kind = self->added ? TOMBOLA_APPEND : TOMBOLA_ADD,
                           .sequence = sequence,
                           .state.settings = self->added ? NULL : &settings};
  if (self->count)
    change.state.output = (tombola_tokens){self->accepted + self->told, self->count - self->told};
  const tombola_status status = tombola_apply(self->handle, &change, &self->error);
  if (status) return status;
  self->added = true;
  self->told = self->count;
  return TOMBOLA_OK;
}

/* From dense logits, or else a sparse row. -1 if there is no token. */
static llama_token peek(adapter *self, const float *dense, const tombola_sparse_row *sparse) {
  self->status = catch_up(self);
  if (self->status) return -1;
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = self->vocab_size,
                             .logits = {.data = dense, .rows = dense ? 1 : 0},
                             .sparse = sparse,
                             .sparse_count = dense ? 0 : 1,
                             .row_count = 1,
                             .sequences = &sequence,
                             .kinds = &(tombola_row_kind){TOMBOLA_PEEK}};
  llama_token token;
  uint64_t seed;
  const tombola_results results = {
      .size = sizeof results, .statuses = &self->status, .seeds = &seed, .tokens = &token};
  (void)tombola_run(self->handle, &step, &results, &self->error);
  if (self->status == TOMBOLA_FINISHED) fail(&self->error, self->status, "the sequence has ended");
  if (self->status) return -1;
  self->has_seed = true;
  self->seed = seed;
  return token;
}

static void apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
  adapter *self = sampler->ctx;
  candidates->selected = -1;
  if (!self->ids) self->ids = malloc(self->vocab_size * sizeof *self->ids);
  if (!self->logits) self->logits = malloc(self->vocab_size * sizeof *self->logits);
  if (!self->ids || !self->logits) {
    self->status = fail(&self->error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
    return;
  }
  if (candidates->size > self->vocab_size) {
    self->status =
        fail(&self->error, TOMBOLA_INVALID_ARGUMENT, "there are more candidates than vocab_size");
    return;
  }
  const uint32_t count = (uint32_t)candidates->size;
  uint32_t displaced = count ^ self->vocab_size;
  for (uint32_t i = 0; i < count; i++) {
    self->ids[i] = candidates->data[i].id;
    self->logits[i] = candidates->data[i].logit;
    displaced |= (uint32_t)self->ids[i] ^ i;
  }
  const tombola_sparse_row sparse = {.ids = self->ids, .logits = self->logits, .count = count};
  const llama_token token = peek(self, displaced ? NULL : self->logits, &sparse);
  if (token < 0) return;
  candidates->selected = displaced ? 0 : token;
  while (self->ids[candidates->selected] != token) candidates->selected++;
}

/* As with llama.cpp's own, a seed that was picked is picked again. */
static void reset(struct llama_sampler *sampler) {
  adapter *self = sampler->ctx;
  const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = sequence};
  /* A drop fails only if a step cannot be had at all, and then so does the next add. */
  if (self->added) (void)tombola_apply(self->handle, &drop, NULL);
  self->count = self->told = 0;
  self->lost_one = self->added = self->has_seed = false;
  self->status = TOMBOLA_OK;
}

static struct llama_sampler *clone_sampler(const struct llama_sampler *sampler) {
  const adapter *self = sampler->ctx;
  struct llama_sampler *twin =
      tombola_llama_sampler(&self->settings, (int32_t)self->vocab_size, NULL);
  if (!twin) return NULL;
  adapter *other = twin->ctx;
  other->lost_one = self->lost_one;
  other->has_seed = self->has_seed;
  other->seed = self->seed;
  for (size_t i = 0; i < self->count; i++) accept_token(twin, self->accepted[i]);
  return twin;
}

static void free_adapter(adapter *self) {
  tombola_close(self->handle);
  tombola_settings_free(&self->settings);
  free(self->accepted);
  free(self->ids);
  free(self->logits);
  free(self);
}

static void free_sampler(struct llama_sampler *sampler) { free_adapter(sampler->ctx); }

static const char *name_of(const struct llama_sampler *sampler) {
  (void)sampler;
  return "tombola";
}

static struct llama_sampler_i interface = {.name = name_of,
                                           .accept = accept_token,
                                           .apply = apply,
                                           .reset = reset,
                                           .clone = clone_sampler,
                                           .free = free_sampler};

static tombola_status start(adapter *self, const tombola_settings *settings, tombola_error *error) {
  const tombola_options options = {.size = sizeof options, .threads = 1};
  self->settings = tombola_default_settings();
  tombola_status status = tombola_settings_check(settings, error);
  if (!status && settings) status = tombola_settings_copy(settings, &self->settings, error);
  self->settings.logprobs = -1; /* nothing here could return them */
  return status ? status : tombola_open(&options, &self->handle, error);
}

struct llama_sampler *tombola_llama_sampler(const tombola_settings *settings, int32_t vocab_size,
                                            tombola_error *error) {
  if (vocab_size < 1 || vocab_size > TOMBOLA_MAX_VOCAB_SIZE) {
    fail(error, TOMBOLA_INVALID_ARGUMENT, "vocab_size must be from 1 to 2^22");
    return NULL;
  }
  adapter *self = calloc(1, sizeof *self);
  if (!self) {
    fail(error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
    return NULL;
  }
  self->vocab_size = (uint32_t)vocab_size;
  if (!start(self, settings, error)) return llama_sampler_init(&interface, self);
  free_adapter(self);
  return NULL;
}

static tombola_status check_sampler(const struct llama_sampler *sampler, tombola_error *error) {
  if (sampler && sampler->iface == &interface) return TOMBOLA_OK;
  return fail(error, TOMBOLA_INVALID_ARGUMENT, "the sampler is not one from tombola_llama_sampler");
}

tombola_status tombola_llama_status(const struct llama_sampler *sampler, tombola_error *error) {
  if (check_sampler(sampler, error)) return TOMBOLA_INVALID_ARGUMENT;
  const adapter *self = sampler->ctx;
  return self->status ? fail(error, self->status, self->error.message) : TOMBOLA_OK;
}

tombola_status tombola_llama_sample(struct llama_sampler *sampler, struct llama_context *context,
                                    int32_t index, llama_token *token, tombola_error *error) {
  if (check_sampler(sampler, error)) return TOMBOLA_INVALID_ARGUMENT;
  if (!context || !token) return fail(error, TOMBOLA_INVALID_ARGUMENT, "context or token is NULL");
  adapter *self = sampler->ctx;
  *token = LLAMA_TOKEN_NULL;
  const int32_t columns = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  if ((uint32_t)columns != self->vocab_size)
    return fail(error, TOMBOLA_INVALID_ARGUMENT, "the sampler's vocab_size is not the model's");
  const float *logits = llama_get_logits_ith(context, index);
  if (!logits)
    return fail(error, TOMBOLA_INVALID_ARGUMENT, "the context has no logits at that index");
  *token = peek(self, logits, NULL);
  if (*token >= 0) accept_token(sampler, *token);
  return tombola_llama_status(sampler, error);
}
