/* Uses the public SDK alone, so that it can be copied into any project. */
#include "tombola_llama.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t sequence = 1;

typedef struct adapter {
  tombola *handle;
  tombola_settings settings;
  uint32_t vocab_size;

  /* The prompt, and then all the tokens accepted. A draw first tells the sequence of those that it
   * has not had. */
  int32_t *accepted;
  size_t prompt_count, count, capacity, told;
  bool lost_one; /* for want of memory; only a reset mends that */
  bool added;
  bool has_seed; /* its sequence's, or its original's, which may have been picked */
  uint64_t seed;

  /* Room for a token array's two columns; there once the sampler has been applied. */
  int32_t *ids;
  float *logits;
  /* What was selected after the end, or LLAMA_TOKEN_NULL. It is no part of the output. */
  llama_token filler;

  tombola_status status;
  tombola_error error;
} adapter;

static tombola_status fail(tombola_error *error, tombola_status status, const char *message) {
  if (error) (void)snprintf(error->message, sizeof error->message, "%s", message);
  return status;
}

static void accept_token(struct llama_sampler *sampler, llama_token token) {
  adapter *self = sampler->ctx;
  const bool is_filler = self->filler != LLAMA_TOKEN_NULL && token == self->filler;
  self->filler = LLAMA_TOKEN_NULL;
  if (is_filler) return;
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

static tombola_status catch_up(adapter *self, tombola_error *error) {
  if (self->lost_one) return fail(error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
  if (self->added && self->told == self->count) return TOMBOLA_OK;
  tombola_settings settings = self->settings;
  if (self->has_seed) {
    settings.seed = self->seed;
    settings.seed_is_literal = true;
  }
  tombola_change change = {.kind = self->added ? TOMBOLA_APPEND : TOMBOLA_ADD,
                           .sequence = sequence,
                           .state.settings = self->added ? NULL : &settings};
  const size_t first = self->added ? self->told : self->prompt_count;
  if (!self->added) change.state.prompt = (tombola_tokens){self->accepted, self->prompt_count};
  if (self->count)
    change.state.output = (tombola_tokens){self->accepted + first, self->count - first};
  const tombola_status status = tombola_apply(self->handle, &change, error);
  if (status) return status;
  self->added = true;
  self->told = self->count;
  return TOMBOLA_OK;
}

/* Peeks at the next token, from dense logits or else a sparse row. */
static tombola_status run_row(adapter *self, const float *dense, const tombola_sparse_row *sparse,
                              tombola_results results, tombola_error *error) {
  tombola_status status = catch_up(self, error);
  if (status) return status;
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = self->vocab_size,
                             .logits = {.data = dense, .rows = dense ? 1 : 0},
                             .sparse = dense ? NULL : sparse,
                             .sparse_count = dense ? 0 : 1,
                             .row_count = 1,
                             .sequences = &sequence,
                             .kinds = &(tombola_row_kind){TOMBOLA_PEEK}};
  results.size = sizeof results;
  results.statuses = &status;
  (void)tombola_run(self->handle, &step, &results, error);
  return status;
}

/* LLAMA_TOKEN_NULL if there is no token, and then the adapter's status says why. */
static llama_token peek(adapter *self, const float *dense, const tombola_sparse_row *sparse) {
  llama_token token = LLAMA_TOKEN_NULL;
  uint64_t seed = 0;
  self->status = run_row(self, dense, sparse, (tombola_results){.seeds = &seed, .tokens = &token},
                         &self->error);
  if (self->status == TOMBOLA_FINISHED) fail(&self->error, self->status, "the sequence has ended");
  if (self->status) return LLAMA_TOKEN_NULL;
  self->has_seed = true;
  self->seed = seed;
  return token;
}

/* A row with nothing to draw tells whether the sequence has ended, and whether it could draw. */
static tombola_status read_finish(adapter *self, tombola_finish *finish, tombola_error *error) {
  const tombola_sparse_row row = {.ids = &(int32_t){0}, .logits = &(float){-INFINITY}, .count = 1};
  tombola_error cause = {""};
  const tombola_status status =
      run_row(self, NULL, &row, (tombola_results){.finishes = finish}, &cause);
  if (status == TOMBOLA_FINISHED) return TOMBOLA_OK;
  *finish = TOMBOLA_FINISH_RUNNING;
  return status == TOMBOLA_NOTHING_LEFT ? TOMBOLA_OK : fail(error, status, cause.message);
}

/* llama_sampler_sample aborts unless something is selected, and a grammar aborts on accepting a
 * token that it forbade. So after the end this is a stop token, if the samplers before have left
 * one, and otherwise the best candidate. */
static int64_t filler_among(const llama_token_data_array *candidates, tombola_tokens stops) {
  const llama_token_data *data = candidates->data;
  int64_t best = 0;
  for (int64_t i = 0; i < (int64_t)candidates->size; i++) {
    for (size_t stop = 0; stop < stops.count; stop++)
      if (data[i].id == stops.ids[stop] && data[i].logit > -INFINITY) return i;
    if (data[i].logit > data[best].logit) best = i;
  }
  return best;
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
  if (self->status == TOMBOLA_FINISHED && count) {
    candidates->selected = filler_among(candidates, self->settings.stop_tokens);
    self->filler = self->ids[candidates->selected];
  }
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
  self->prompt_count = self->count = self->told = 0;
  self->filler = LLAMA_TOKEN_NULL;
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
  other->prompt_count = self->prompt_count;
  for (size_t i = 0; i < self->count; i++) accept_token(twin, self->accepted[i]);
  other->filler = self->filler;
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
  self->settings.entropy = false;
  self->settings.kept_tokens = 0;
  if (!status) status = tombola_open(&options, &self->handle, error);
  /* Settings that can never draw are refused now, since llama.cpp would abort at the first draw. */
  tombola_finish finish;
  return status ? status : read_finish(self, &finish, error);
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
  if (start(self, settings, error)) {
    free_adapter(self);
    return NULL;
  }
  struct llama_sampler *sampler = llama_sampler_init(&interface, self);
  reset(sampler);
  return sampler;
}

/* The sampler itself, or the one that ends its chain. NULL, with an error, if that is not ours. */
static struct llama_sampler *find_ours(const struct llama_sampler *given, tombola_error *error) {
  struct llama_sampler *sampler = (struct llama_sampler *)given;
  while (llama_sampler_chain_get(sampler, -1) && llama_sampler_chain_n(sampler))
    sampler = llama_sampler_chain_get(sampler, llama_sampler_chain_n(sampler) - 1);
  if (sampler && sampler->iface == &interface) return sampler;
  fail(error, TOMBOLA_INVALID_ARGUMENT,
       "the sampler is not one from tombola_llama_sampler, nor a chain that ends with one");
  return NULL;
}

tombola_status tombola_llama_set_prompt(struct llama_sampler *sampler, const llama_token *tokens,
                                        size_t count, tombola_error *error) {
  struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  if (count && !tokens) return fail(error, TOMBOLA_INVALID_ARGUMENT, "tokens is NULL");
  adapter *self = ours->ctx;
  reset(ours);
  for (size_t i = 0; i < count; i++) accept_token(ours, tokens[i]);
  self->prompt_count = self->count;
  return catch_up(self, error);
}

tombola_status tombola_llama_finish(struct llama_sampler *sampler, tombola_finish *finish,
                                    tombola_error *error) {
  const struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  if (!finish) return fail(error, TOMBOLA_INVALID_ARGUMENT, "finish is NULL");
  return read_finish(ours->ctx, finish, error);
}

tombola_status tombola_llama_status(const struct llama_sampler *sampler, tombola_error *error) {
  const struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  const adapter *self = ours->ctx;
  return self->status ? fail(error, self->status, self->error.message) : TOMBOLA_OK;
}

/* As peek, but through a chain that ends with this adapter. A row with no ids is dense. */
static llama_token peek_through(struct llama_sampler *chain, adapter *self,
                                const tombola_sparse_row *row) {
  llama_token_data *data = malloc(row->count * sizeof *data);
  if (!data) {
    self->status = fail(&self->error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
    return LLAMA_TOKEN_NULL;
  }
  for (uint32_t i = 0; i < row->count; i++)
    data[i] = (llama_token_data){row->ids ? row->ids[i] : (llama_token)i, row->logits[i], 0};
  llama_token_data_array candidates = {.data = data, .size = row->count, .selected = -1};
  llama_sampler_apply(chain, &candidates);
  const llama_token token =
      self->status ? LLAMA_TOKEN_NULL : candidates.data[candidates.selected].id;
  free(data);
  return token;
}

tombola_status tombola_llama_sample(struct llama_sampler *sampler, struct llama_context *context,
                                    int32_t index, llama_token *token, tombola_error *error) {
  const struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  if (!context || !token) return fail(error, TOMBOLA_INVALID_ARGUMENT, "context or token is NULL");
  adapter *self = ours->ctx;
  *token = LLAMA_TOKEN_NULL;
  const int32_t columns = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  if ((uint32_t)columns != self->vocab_size)
    return fail(error, TOMBOLA_INVALID_ARGUMENT, "the sampler's vocab_size is not the model's");
  if (llama_get_sampled_token_ith(context, index) != LLAMA_TOKEN_NULL)
    return fail(error, TOMBOLA_INVALID_ARGUMENT,
                "the context's backend sampler has already chosen a token; take dist or greedy "
                "out of its chain");
  tombola_sparse_row row = {.logits = llama_get_logits_ith(context, index),
                            .count = self->vocab_size};
  if (!row.logits)
    return fail(error, TOMBOLA_INVALID_ARGUMENT, "the context has no logits at that index");
  /* After a backend sampler, the logits are only those of the candidates that it left. */
  if (llama_get_sampled_logits_ith(context, index)) {
    row.ids = llama_get_sampled_candidates_ith(context, index);
    row.count = llama_get_sampled_logits_count_ith(context, index);
  }
  *token = sampler == ours ? peek(self, row.ids ? NULL : row.logits, &row)
                           : peek_through(sampler, self, &row);
  self->filler = LLAMA_TOKEN_NULL; /* This call hands out none, so none will be accepted. */
  if (*token >= 0) llama_sampler_accept(sampler, *token);
  return tombola_llama_status(sampler, error);
}
