/* Usage: llama_steps MODEL.gguf GRAMMAR_TEXT
 * Times llama.cpp's decode steps with its own samplers and with the adapter, on one thread. Tombola
 * writes each answer. The others then draw at each of its positions but are fed its tokens, so that
 * all see the same logits and the same states of the grammar. */
#include <math.h>
#include <stdio.h>

#include "tombola_llama.h"
#include "tools/bench/llama_chain.h"
#include "tools/bench/measure.h"

enum { CONTEXT = 256, MOST_OUTPUT = 40 };

#define DEFAULTS "temperature=0.8 top_k=40 top_p=0.95 min_p=0.05"

static const struct {
  const char *name, *settings;
  bool has_grammar;
} cases[] = {
    {"Its defaults", DEFAULTS, false},
    {"With DRY and XTC", DEFAULTS " dry_multiplier=0.8 xtc_probability=0.5", false},
    {"Top-p 0.95 alone", "temperature=0.8 top_p=0.95", false},
    {"JSON, its defaults", DEFAULTS, true},
    {"JSON, temperature alone", "temperature=0.8", true},
    {"JSON, top-p 0.95 alone", "temperature=0.8 top_p=0.95", true},
    {"JSON, top-n-sigma 1", "top_n_sigma=1", true},
};

static const char *const topics[] = {"a city", "a book", "a person", "a recipe"};

/* Under a grammar, llama.cpp's programs take a shortcut unless told to apply the grammar first:
 * they draw without it, and draw again under the full mask only if it forbids that token. */
typedef enum drawer { TOMBOLA, SHORTCUT, FULL_MASK, DRAWERS } drawer;

typedef struct bench {
  struct llama_context *context;
  const struct llama_vocab *vocab;
  llama_token_data *data;
  const char *grammar; /* or NULL */
  tombola_settings settings;
  llama_token prompt[CONTEXT], output[MOST_OUTPUT];
  size_t prompt_count;
} bench;

typedef struct totals {
  double steps, sampler; /* in microseconds */
  size_t tokens;
} totals;

static llama_token draw_stock(const bench *self, struct llama_sampler *chain,
                              struct llama_sampler *grammar) {
  llama_token_data_array candidates = tb_llama_candidates(
      llama_get_logits_ith(self->context, -1), llama_vocab_n_tokens(self->vocab), self->data);
  if (grammar) llama_sampler_apply(grammar, &candidates);
  llama_sampler_apply(chain, &candidates);
  return candidates.data[candidates.selected].id;
}

static bool forbids(struct llama_sampler *grammar, llama_token token) {
  llama_token_data one = {token, 1, 0};
  llama_sampler_apply(grammar, &(llama_token_data_array){&one, 1, -1, false});
  return one.logit == -INFINITY;
}

static void decode(const bench *self, llama_token *tokens, size_t count) {
  if (llama_decode(self->context, llama_batch_get_one(tokens, (int32_t)count)))
    tb_give_up("llama_decode failed");
}

static struct llama_sampler *make_sampler(const bench *self, drawer who) {
  static const char *breakers[] = {"\n", ":", "\"", "*"};
  const tombola_settings *settings = &self->settings;
  if (who != TOMBOLA)
    return tb_llama_chain(
        settings,
        llama_sampler_init_dry(self->vocab, CONTEXT, (float)settings->dry_multiplier, 1.75F, 2, -1,
                               breakers, sizeof breakers / sizeof *breakers),
        (tombola_tokens){self->prompt, self->prompt_count});
  const tombola_llama_options options = {.size = sizeof options,
                                         .settings = settings,
                                         .prompt = self->prompt,
                                         .prompt_count = self->prompt_count,
                                         .grammar = self->grammar};
  tombola_error error;
  struct llama_sampler *sampler = tombola_llama_init(self->vocab, &options, &error);
  if (!sampler) tb_give_up(error.message);
  return sampler;
}

/* The context has read all of the prompt but its last token, which is the first step's. */
static void answer(bench *self, drawer who, totals *sum) {
  struct llama_sampler *sampler = make_sampler(self, who);
  struct llama_sampler *grammar =
      self->grammar ? llama_sampler_init_grammar(self->vocab, self->grammar, "root") : NULL;
  llama_memory_seq_rm(llama_get_memory(self->context), 0, (llama_pos)self->prompt_count - 1, -1);
  llama_token *last = &self->prompt[self->prompt_count - 1];
  for (size_t position = 0; position < MOST_OUTPUT; position++) {
    const double start = tb_microseconds();
    decode(self, last, 1);
    const double ready = tb_microseconds();
    last = &self->output[position];
    if (who == TOMBOLA) {
      TB_MUST(tombola_llama_sample, sampler, self->context, -1, last);
    } else {
      const llama_token token = draw_stock(self, sampler, who == FULL_MASK ? grammar : NULL);
      if (who == SHORTCUT && grammar && forbids(grammar, token)) draw_stock(self, sampler, grammar);
      llama_sampler_accept(sampler, *last);
      if (grammar) llama_sampler_accept(grammar, *last);
    }
    const double end = tb_microseconds();
    *sum = (totals){sum->steps + end - start, sum->sampler + end - ready, sum->tokens + 1};
    if (llama_vocab_is_eog(self->vocab, *last)) break;
  }
  llama_sampler_free(grammar);
  llama_sampler_free(sampler);
}

static void read_prompt(bench *self, const char *topic) {
  char text[CONTEXT];
  const int length = snprintf(text, sizeof text,
                              "<|im_start|>user\nDescribe %s, as a JSON object.<|im_end|>\n"
                              "<|im_start|>assistant\n",
                              topic);
  self->prompt_count =
      (size_t)llama_tokenize(self->vocab, text, length, self->prompt, CONTEXT, false, true);
  llama_memory_clear(llama_get_memory(self->context), false);
  decode(self, self->prompt, self->prompt_count - 1);
}

static void print_cell(totals sum) {
  const double tokens = (double)sum.tokens;
  if (sum.tokens)
    printf(" %.0f us, %.1f%%, %.0f/s", sum.sampler / tokens, 100 * sum.sampler / sum.steps,
           1e6 * tokens / sum.steps);
  printf(" |");
}

static void time_case(bench *self, const char *name) {
  totals sums[DRAWERS] = {0};
  for (size_t i = 0; i < sizeof topics / sizeof *topics; i++) {
    read_prompt(self, topics[i]);
    self->settings.seed = i;
    for (drawer who = TOMBOLA; who < (self->grammar ? DRAWERS : FULL_MASK); who++)
      answer(self, who, &sums[who]);
  }
  printf("| %s |", name);
  print_cell(sums[SHORTCUT]);
  print_cell(sums[FULL_MASK]);
  print_cell(sums[TOMBOLA]);
  const double gain = sums[FULL_MASK].sampler / sums[TOMBOLA].sampler;
  if (self->grammar) printf(gain >= 20 ? " %.0f x" : " **%.1f x missed**", gain);
  printf(" |\n");
  (void)fflush(stdout);
}

static void stay_quiet(enum ggml_log_level level, const char *text, void *unused) {
  (void)level, (void)text, (void)unused;
}

int main(int argc, char **argv) {
  if (argc != 3) tb_give_up("usage: llama_steps MODEL.gguf GRAMMAR_TEXT");
  llama_log_set(stay_quiet, NULL);
  llama_backend_init();
  struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (!model) tb_give_up("the model cannot be loaded");
  struct llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = CONTEXT;
  parameters.n_threads = parameters.n_threads_batch = 1;
  static bench self;
  self.context = llama_init_from_model(model, parameters);
  self.vocab = llama_model_get_vocab(model);
  self.data = tb_must_calloc((size_t)llama_vocab_n_tokens(self.vocab), sizeof *self.data);
  printf(
      "\n### llama.cpp: the sampler's time, its share of a step, and tokens a second\n\n"
      "| Settings | llama.cpp | Its full mask | Tombola | Against the full mask |\n"
      "|---|--:|--:|--:|--:|\n");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    self.settings = tb_llama_settings(cases[i].settings);
    self.grammar = cases[i].has_grammar ? argv[2] : NULL;
    time_case(&self, cases[i].name);
  }
  llama_free(self.context);
  llama_model_free(model);
  return 0;
}
