/* This is one file, in what C and C++ have in common, and it uses the public SDK alone, so that it
 * can be copied into any project. */
#include "tombola_llama.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tombola_status fail(tombola_error *error, tombola_status status, const char *message) {
  if (error) (void)snprintf(error->message, sizeof error->message, "%s", message);
  return status;
}

static tombola_status refuse(tombola_error *error, const char *message) {
  return fail(error, TOMBOLA_INVALID_ARGUMENT, message);
}

static tombola_status no_memory(tombola_error *error) {
  return fail(error, TOMBOLA_OUT_OF_MEMORY, "out of memory");
}

/* ---- Lists of tokens ---- */

/* Starts zeroed. It notes a failure to grow, since llama.cpp's `accept` cannot report one. */
typedef struct token_list {
  int32_t *ids;
  size_t count, capacity;
  bool lost_some;
} token_list;

static bool make_room(token_list *list, size_t more) {
  if (more <= list->capacity - list->count) return true;
  const size_t capacity = 2 * list->capacity + more + 256;
  int32_t *grown = (int32_t *)realloc(list->ids, capacity * sizeof *grown);
  list->lost_some |= !grown;
  if (!grown) return false;
  list->ids = grown;
  list->capacity = capacity;
  return true;
}

static void append(token_list *list, const int32_t *ids, size_t count) {
  if (!count || !make_room(list, count)) return;
  memcpy(list->ids + list->count, ids, count * sizeof *ids);
  list->count += count;
}

static tombola_tokens part_of(const token_list *list, size_t begin, size_t end) {
  const tombola_tokens part = {begin < end ? list->ids + begin : NULL, end - begin};
  return part;
}

/* ---- The sequence ---- */

static const uint64_t sequence = 1;

typedef struct adapter {
  tombola *handle;
  tombola_settings settings;
  uint32_t vocab_size;

  /* The prompt, and then all the tokens accepted. A draw first tells the sequence of those that it
   * has not had, and the grammar likewise. */
  token_list history;
  size_t prompt_count, told;
  bool added;
  bool has_seed; /* its sequence's, or its original's, which may have been picked */
  uint64_t seed;

  struct llama_sampler *grammar; /* or NULL */
  size_t parsed;                 /* how much of the output the grammar has had */

  /* Room for a token array's two columns; there once it is needed. */
  int32_t *ids;
  float *logits;
  /* What was selected after the end, or LLAMA_TOKEN_NULL. It is no part of the output. */
  llama_token filler;

  tombola_status status;
  tombola_error error;
} adapter;

static adapter *adapter_of(const struct llama_sampler *sampler) { return (adapter *)sampler->ctx; }

static tombola_change change_of(tombola_change_kind kind) {
  tombola_change change;
  memset(&change, 0, sizeof change);
  change.kind = kind;
  change.sequence = sequence;
  return change;
}

static tombola_status catch_up(adapter *self, tombola_error *error) {
  const token_list *history = &self->history;
  if (history->lost_some) return no_memory(error);
  if (self->added && self->told == history->count) return TOMBOLA_OK;
  tombola_settings settings = self->settings;
  if (self->has_seed) {
    settings.seed = self->seed;
    settings.seed_is_literal = true;
  }
  tombola_change change = change_of(self->added ? TOMBOLA_APPEND : TOMBOLA_ADD);
  if (!self->added) {
    change.state.settings = &settings;
    change.state.prompt = part_of(history, 0, self->prompt_count);
    self->told = self->prompt_count;
  }
  change.state.output = part_of(history, self->told, history->count);
  const tombola_status status = tombola_apply(self->handle, &change, error);
  if (status) return status;
  self->added = true;
  self->told = history->count;
  return TOMBOLA_OK;
}

/* Here a row with no ids is dense. */
static tombola_sparse_row row_of(const int32_t *ids, const float *logits, uint32_t count) {
  const tombola_sparse_row row = {ids, logits, count, false, 0, false};
  return row;
}

/* Peeks at the next token, and notes the seed. `token` and `finish` may be NULL. */
static tombola_status run_row(adapter *self, tombola_sparse_row row, llama_token *token,
                              tombola_finish *finish, tombola_error *error) {
  static const tombola_row_kind kind = TOMBOLA_PEEK;
  tombola_status status = catch_up(self, error);
  if (status) return status;
  tombola_step step = TOMBOLA_STEP_INIT;
  step.vocab_size = self->vocab_size;
  if (row.ids) {
    step.sparse = &row;
    step.sparse_count = 1;
  } else {
    step.logits.data = row.logits;
    step.logits.rows = 1;
  }
  step.row_count = 1;
  step.sequences = &sequence;
  step.kinds = &kind;
  uint64_t seed = 0;
  tombola_results results = TOMBOLA_RESULTS_INIT;
  results.statuses = &status;
  results.seeds = &seed;
  results.tokens = token;
  results.finishes = finish;
  (void)tombola_run(self->handle, &step, &results, error);
  if (status && status != TOMBOLA_NOTHING_LEFT) return status;
  self->has_seed = true;
  self->seed = seed;
  return status;
}

/* A row with nothing to draw tells whether the sequence has ended, and whether it could draw. */
static tombola_status read_finish(adapter *self, tombola_finish *finish, tombola_error *error) {
  const int32_t id = 0;
  const float logit = -INFINITY;
  tombola_error cause = {""};
  const tombola_status status = run_row(self, row_of(&id, &logit, 1), NULL, finish, &cause);
  if (status == TOMBOLA_FINISHED) return TOMBOLA_OK;
  *finish = TOMBOLA_FINISH_RUNNING;
  return status == TOMBOLA_NOTHING_LEFT ? TOMBOLA_OK : fail(error, status, cause.message);
}

static bool has_columns(adapter *self) {
  if (!self->ids) self->ids = (int32_t *)malloc(self->vocab_size * sizeof *self->ids);
  if (!self->logits) self->logits = (float *)malloc(self->vocab_size * sizeof *self->logits);
  return self->ids && self->logits;
}

/* ---- The grammar ---- */

static llama_token_data candidate_of(llama_token token, float logit) {
  const llama_token_data candidate = {token, logit, 0};
  return candidate;
}

/* A grammar sets the logits of the candidates that it forbids to -inf, and moves none. */
static tombola_status grammar_allows(void *grammar, const int32_t *tokens, uint32_t count,
                                     bool *allowed, tombola_error *error) {
  (void)error;
  llama_token_data data[TOMBOLA_MAX_LAZY_BATCH];
  for (uint32_t i = 0; i < count; i++) data[i] = candidate_of(tokens[i], 0);
  llama_token_data_array candidates = {data, count, -1, false};
  llama_sampler_apply((struct llama_sampler *)grammar, &candidates);
  for (uint32_t i = 0; i < count; i++) allowed[i] = data[i].logit > -INFINITY;
  return TOMBOLA_OK;
}

/* It asks first, since a grammar aborts the program on accepting a token that it forbids. */
static tombola_status advance_grammar(adapter *self, tombola_error *error) {
  for (; self->prompt_count + self->parsed < self->history.count; self->parsed++) {
    const llama_token token = self->history.ids[self->prompt_count + self->parsed];
    bool allowed = false;
    if ((uint32_t)token < self->vocab_size)
      (void)grammar_allows(self->grammar, &token, 1, &allowed, NULL);
    if (!allowed) {
      (void)snprintf(
          error->message, sizeof error->message,
          "token %d, at position %zu, was accepted or forced, but the grammar forbids it",
          (int)token, self->parsed);
      return TOMBOLA_INVALID_ARGUMENT;
    }
    llama_sampler_accept(self->grammar, token);
  }
  return TOMBOLA_OK;
}

/* The candidates that another sampler has left are usually few, so all are asked about. */
static tombola_status peek_among(adapter *self, tombola_sparse_row row, llama_token *token,
                                 tombola_error *error) {
  if (!has_columns(self)) return no_memory(error);
  bool allowed[TOMBOLA_MAX_LAZY_BATCH];
  for (uint32_t i = 0; i < row.count; i++) {
    const uint32_t place = i % TOMBOLA_MAX_LAZY_BATCH, left = row.count - i;
    if (!place)
      (void)grammar_allows(self->grammar, row.ids + i,
                           left < TOMBOLA_MAX_LAZY_BATCH ? left : TOMBOLA_MAX_LAZY_BATCH, allowed,
                           NULL);
    self->logits[i] = allowed[place] ? row.logits[i] : -INFINITY;
  }
  return run_row(self, row_of(row.ids, self->logits, row.count), token, NULL, error);
}

static tombola_status peek_under_grammar(adapter *self, tombola_sparse_row row, llama_token *token,
                                         tombola_error *error) {
  tombola_finish finish = TOMBOLA_FINISH_RUNNING;
  /* A lazy draw does not report the seed, which a clone needs. */
  tombola_status status = read_finish(self, &finish, error);
  if (!status) status = finish ? TOMBOLA_FINISHED : advance_grammar(self, error);
  if (status) return status;
  if (row.ids) return peek_among(self, row, token, error);
  const tombola_lazy_mask mask = {grammar_allows, self->grammar};
  return tombola_peek_lazily(self->handle, sequence, row.logits, row.count, &mask, token, error);
}

/* LLAMA_TOKEN_NULL if there is no token, and then the adapter's status says why. */
static llama_token peek(adapter *self, tombola_sparse_row row) {
  llama_token token = LLAMA_TOKEN_NULL;
  self->status = self->grammar ? peek_under_grammar(self, row, &token, &self->error)
                               : run_row(self, row, &token, NULL, &self->error);
  if (self->status == TOMBOLA_FINISHED) fail(&self->error, self->status, "the sequence has ended");
  return self->status ? LLAMA_TOKEN_NULL : token;
}

/* ---- llama.cpp's interface of a sampler ---- */

static const char *name_of(const struct llama_sampler *sampler) {
  (void)sampler;
  return "tombola";
}

static void accept_token(struct llama_sampler *sampler, llama_token token) {
  adapter *self = adapter_of(sampler);
  const bool is_filler = self->filler != LLAMA_TOKEN_NULL && token == self->filler;
  self->filler = LLAMA_TOKEN_NULL;
  if (!is_filler) append(&self->history, &token, 1);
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
  adapter *self = adapter_of(sampler);
  candidates->selected = -1;
  if (!has_columns(self)) {
    self->status = no_memory(&self->error);
    return;
  }
  if (candidates->size > self->vocab_size) {
    self->status = refuse(&self->error, "there are more candidates than vocab_size");
    return;
  }
  const uint32_t count = (uint32_t)candidates->size;
  uint32_t displaced = count ^ self->vocab_size;
  for (uint32_t i = 0; i < count; i++) {
    self->ids[i] = candidates->data[i].id;
    self->logits[i] = candidates->data[i].logit;
    displaced |= (uint32_t)self->ids[i] ^ i;
  }
  const llama_token token = peek(self, row_of(displaced ? self->ids : NULL, self->logits, count));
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
  adapter *self = adapter_of(sampler);
  const tombola_change drop = change_of(TOMBOLA_DROP);
  /* A drop fails only if a step cannot be had at all, and then so does the next add. */
  if (self->added) (void)tombola_apply(self->handle, &drop, NULL);
  if (self->parsed) llama_sampler_reset(self->grammar);
  self->prompt_count = self->history.count = self->told = self->parsed = 0;
  self->filler = LLAMA_TOKEN_NULL;
  self->history.lost_some = self->added = self->has_seed = false;
  self->status = TOMBOLA_OK;
}

static struct llama_sampler *clone_sampler(const struct llama_sampler *sampler) {
  const adapter *self = adapter_of(sampler);
  struct llama_sampler *twin =
      tombola_llama_sampler(&self->settings, (int32_t)self->vocab_size, NULL);
  if (!twin) return NULL;
  adapter *other = adapter_of(twin);
  other->history.lost_some = self->history.lost_some;
  append(&other->history, self->history.ids, self->history.count);
  other->prompt_count = self->prompt_count;
  other->has_seed = self->has_seed;
  other->seed = self->seed;
  other->grammar = self->grammar ? llama_sampler_clone(self->grammar) : NULL;
  other->parsed = self->parsed;
  other->filler = self->filler;
  return twin;
}

static void free_adapter(adapter *self) {
  tombola_close(self->handle);
  tombola_settings_free(&self->settings);
  llama_sampler_free(self->grammar);
  free(self->history.ids);
  free(self->ids);
  free(self->logits);
  free(self);
}

static void free_sampler(struct llama_sampler *sampler) { free_adapter(adapter_of(sampler)); }

/* The members after these are for backend sampling, and differ between releases. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static struct llama_sampler_i interface = {.name = name_of,
                                           .accept = accept_token,
                                           .apply = apply,
                                           .reset = reset,
                                           .clone = clone_sampler,
                                           .free = free_sampler};
#pragma GCC diagnostic pop

/* ---- A sampler from settings alone ---- */

static tombola_status start(adapter *self, const tombola_settings *settings, tombola_error *error) {
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  options.threads = 1;
  self->settings = tombola_default_settings();
  tombola_status status = tombola_settings_check(settings, error);
  if (!status && settings) status = tombola_settings_copy(settings, &self->settings, error);
  /* Nothing here could return these. */
  self->settings.logprobs = -1;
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
    refuse(error, "vocab_size must be from 1 to 2^22");
    return NULL;
  }
  adapter *self = (adapter *)calloc(1, sizeof *self);
  if (!self) {
    no_memory(error);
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

/* ---- DRY's breakers, from strings ---- */

/* Phrases, one after another, each ended by LLAMA_TOKEN_NULL. */
typedef struct breaker_list {
  token_list tokens;
  size_t count;
} breaker_list;

static void end_breaker(breaker_list *list) {
  const llama_token end = LLAMA_TOKEN_NULL;
  append(&list->tokens, &end, 1);
  list->count++;
}

static void append_text(token_list *list, const struct llama_vocab *vocab, const char *text) {
  const int32_t length = (int32_t)strlen(text);
  const int32_t count = -llama_tokenize(vocab, text, length, NULL, 0, false, false);
  if (count > 0 && make_room(list, (size_t)count))
    list->count +=
        (size_t)llama_tokenize(vocab, text, length, list->ids + list->count, count, false, false);
}

/* As in llama.cpp, a token whose text has the breaker in it is one by itself. A token whose text
 * ends with the breaker's start is one together with the tokens of the rest. */
static void add_spellings(breaker_list *list, const struct llama_vocab *vocab, llama_token token,
                          const char *text, size_t length, const char *breaker) {
  const size_t whole = strlen(breaker);
  for (size_t at = 0; at < length; at++) {
    const size_t overlap = length - at < whole ? length - at : whole;
    if (memcmp(text + at, breaker, overlap) != 0) continue;
    append(&list->tokens, &token, 1);
    if (overlap < whole) append_text(&list->tokens, vocab, breaker + overlap);
    end_breaker(list);
    if (overlap == whole) return;
  }
}

static bool spell_breakers(breaker_list *list, const struct llama_vocab *vocab,
                           const char *const *breakers, size_t count) {
  for (llama_token token = 0; count && token < llama_vocab_n_tokens(vocab); token++) {
    const int32_t room = -llama_detokenize(vocab, &token, 1, NULL, 0, false, true);
    if (room <= 0) continue;
    char *text = (char *)malloc((size_t)room);
    if (!text) return false;
    const int32_t length = llama_detokenize(vocab, &token, 1, text, room, false, true);
    for (size_t i = 0; i < count && length > 0; i++)
      add_spellings(list, vocab, token, text, (size_t)length, breakers[i]);
    free(text);
  }
  return !list->tokens.lost_some;
}

/* Those that were given as tokens, and then the list's. NULL if memory runs out. */
static tombola_tokens *join_breakers(tombola_phrases given, const breaker_list *list) {
  tombola_tokens *all = (tombola_tokens *)malloc((given.count + list->count + 1) * sizeof *all);
  if (!all) return NULL;
  size_t count = 0;
  for (; count < given.count; count++) all[count] = given.items[count];
  for (size_t begin = 0, end = 0; end < list->tokens.count; end++) {
    if (list->tokens.ids[end] != LLAMA_TOKEN_NULL) continue;
    all[count++] = part_of(&list->tokens, begin, end);
    begin = end + 1;
  }
  return all;
}

/* ---- A sampler for a model ---- */

tombola_settings tombola_llama_default_settings(void) {
  tombola_settings settings = tombola_default_settings();
  settings.order = TOMBOLA_ORDER_LLAMA_CPP;
  settings.temperature = 0.8;
  settings.top_k = 40;
  settings.top_p = 0.95;
  settings.min_p = 0.05;
  settings.penalty_window = 64;
  settings.penalize_prompt = true;
  return settings;
}

static tombola_status check_options(const struct llama_vocab *vocab,
                                    const tombola_llama_options *options, tombola_error *error) {
  if (!vocab) return refuse(error, "vocab is NULL");
  if (options->size != sizeof *options)
    return refuse(error, "options.size is wrong; start from TOMBOLA_LLAMA_OPTIONS_INIT");
  if (options->grammar && options->grammar_sampler)
    return refuse(error, "give grammar or grammar_sampler, not both");
  for (size_t i = 0; i < options->dry_breaker_count; i++)
    if (!options->dry_breakers || !options->dry_breakers[i] || !*options->dry_breakers[i])
      return refuse(error, "dry_breakers has a string that is empty or NULL");
  return tombola_settings_check(options->settings, error);
}

/* A sampler whose settings also have the model's end tokens, and the breakers' tokens. */
static struct llama_sampler *sampler_for(const struct llama_vocab *vocab,
                                         const tombola_llama_options *options,
                                         tombola_error *error) {
  static const char *const usual_breakers[] = {"\n", ":", "\"", "*"};
  tombola_settings settings =
      options->settings ? *options->settings : tombola_llama_default_settings();
  const int32_t vocab_size = llama_vocab_n_tokens(vocab);
  token_list stops = {NULL, 0, 0, false};
  append(&stops, settings.stop_tokens.ids, settings.stop_tokens.count);
  for (llama_token token = 0; token < vocab_size; token++)
    if (llama_vocab_is_eog(vocab, token)) append(&stops, &token, 1);
  settings.stop_tokens = part_of(&stops, 0, stops.count);

  const bool takes_usual = !options->dry_breakers && !settings.dry_breakers.count;
  const char *const *strings = takes_usual ? usual_breakers : options->dry_breakers;
  const size_t count =
      takes_usual ? sizeof usual_breakers / sizeof *usual_breakers : options->dry_breaker_count;
  breaker_list spelt = {{NULL, 0, 0, false}, 0};
  const bool is_spelt =
      settings.dry_multiplier == 0 || spell_breakers(&spelt, vocab, strings, count);
  tombola_tokens *breakers = is_spelt ? join_breakers(settings.dry_breakers, &spelt) : NULL;
  settings.dry_breakers.items = breakers;
  settings.dry_breakers.count += spelt.count;

  struct llama_sampler *sampler = NULL;
  if (breakers && !stops.lost_some)
    sampler = tombola_llama_sampler(&settings, vocab_size, error);
  else
    no_memory(error);
  free(breakers);
  free(spelt.tokens.ids);
  free(stops.ids);
  return sampler;
}

static tombola_status add_grammar(adapter *self, const struct llama_vocab *vocab,
                                  const tombola_llama_options *options, tombola_error *error) {
  if (options->grammar_sampler) {
    self->grammar = llama_sampler_clone(options->grammar_sampler);
    llama_sampler_reset(self->grammar);
  }
  if (!options->grammar || !*options->grammar) return TOMBOLA_OK;
  self->grammar = llama_sampler_init_grammar(vocab, options->grammar, "root");
  if (self->grammar) return TOMBOLA_OK;
  return refuse(error, "the grammar is not GBNF with a rule named root; llama.cpp's log says why");
}

struct llama_sampler *tombola_llama_init(const struct llama_vocab *vocab,
                                         const tombola_llama_options *options,
                                         tombola_error *error) {
  const tombola_llama_options defaults = TOMBOLA_LLAMA_OPTIONS_INIT;
  if (!options) options = &defaults;
  if (check_options(vocab, options, error)) return NULL;
  struct llama_sampler *sampler = sampler_for(vocab, options, error);
  if (sampler && !add_grammar(adapter_of(sampler), vocab, options, error) &&
      !tombola_llama_set_prompt(sampler, options->prompt, options->prompt_count, error))
    return sampler;
  llama_sampler_free(sampler);
  return NULL;
}

/* ---- The calls on a sampler ---- */

/* The sampler itself, or the one that ends its chain. NULL, with an error, if that is not ours. */
static struct llama_sampler *find_ours(const struct llama_sampler *given, tombola_error *error) {
  struct llama_sampler *sampler = (struct llama_sampler *)given;
  while (llama_sampler_chain_get(sampler, -1) && llama_sampler_chain_n(sampler))
    sampler = llama_sampler_chain_get(sampler, llama_sampler_chain_n(sampler) - 1);
  if (sampler && sampler->iface == &interface) return sampler;
  refuse(error,
         "the sampler is not one from tombola_llama_init or tombola_llama_sampler, nor a chain "
         "that ends with one");
  return NULL;
}

tombola_status tombola_llama_set_prompt(struct llama_sampler *sampler, const llama_token *tokens,
                                        size_t count, tombola_error *error) {
  struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  if (count && !tokens) return refuse(error, "the prompt's tokens are NULL");
  adapter *self = adapter_of(ours);
  reset(ours);
  append(&self->history, tokens, count);
  self->prompt_count = self->history.count;
  return catch_up(self, error);
}

tombola_status tombola_llama_finish(struct llama_sampler *sampler, tombola_finish *finish,
                                    tombola_error *error) {
  const struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  if (!finish) return refuse(error, "finish is NULL");
  return read_finish(adapter_of(ours), finish, error);
}

tombola_status tombola_llama_status(const struct llama_sampler *sampler, tombola_error *error) {
  const struct llama_sampler *ours = find_ours(sampler, error);
  if (!ours) return TOMBOLA_INVALID_ARGUMENT;
  const adapter *self = adapter_of(ours);
  return self->status ? fail(error, self->status, self->error.message) : TOMBOLA_OK;
}

/* As peek, but through a chain that ends with this adapter. */
static llama_token peek_through(struct llama_sampler *chain, adapter *self,
                                tombola_sparse_row row) {
  llama_token_data *data = (llama_token_data *)malloc(row.count * sizeof *data);
  if (!data) {
    self->status = no_memory(&self->error);
    return LLAMA_TOKEN_NULL;
  }
  for (uint32_t i = 0; i < row.count; i++)
    data[i] = candidate_of(row.ids ? row.ids[i] : (llama_token)i, row.logits[i]);
  llama_token_data_array candidates = {data, row.count, -1, false};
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
  if (!context || !token) return refuse(error, "context or token is NULL");
  adapter *self = adapter_of(ours);
  *token = LLAMA_TOKEN_NULL;
  const int32_t columns = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  if ((uint32_t)columns != self->vocab_size)
    return refuse(error, "the sampler's vocab_size is not the model's");
  if (llama_get_sampled_token_ith(context, index) != LLAMA_TOKEN_NULL)
    return refuse(error,
                  "the context's backend sampler has already chosen a token; take dist or greedy "
                  "out of its chain");
  tombola_sparse_row row = row_of(NULL, llama_get_logits_ith(context, index), self->vocab_size);
  if (!row.logits) return refuse(error, "the context has no logits at that index");
  /* After a backend sampler, the logits are only those of the candidates that it left. */
  if (llama_get_sampled_logits_ith(context, index)) {
    row.ids = llama_get_sampled_candidates_ith(context, index);
    row.count = llama_get_sampled_logits_count_ith(context, index);
  }
  *token = sampler == ours ? peek(self, row) : peek_through(sampler, self, row);
  self->filler = LLAMA_TOKEN_NULL; /* This call hands out none, so none will be accepted. */
  if (*token >= 0) llama_sampler_accept(sampler, *token);
  return tombola_llama_status(sampler, error);
}
