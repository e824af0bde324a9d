/* Usage: chat MODEL.gguf [grammar FILE.gbnf] [SETTING VALUE]...
 * Answers each line of standard input with llama.cpp, drawing through Tombola. It is C and C++. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tombola_llama.h"

enum { CONTEXT = 2048, MOST_TEXT = 1 << 16, MOST_MESSAGES = 256 };

typedef struct chat {
  struct llama_context *context;
  const struct llama_vocab *vocab;
  struct llama_sampler *sampler;
  llama_chat_message messages[MOST_MESSAGES];
  size_t message_count;
  char texts[MOST_TEXT]; /* of the messages, each with its zero */
  size_t text_count;
  llama_token cached[CONTEXT]; /* the tokens that the context has read */
  int32_t cached_count;
} chat;

static void quit(const char *message) {
  (void)fprintf(stderr, "chat: %s\n", message);
  exit(1);
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) (void)fputs(text, stderr);
}

static void start_message(chat *self, const char *role) {
  if (self->message_count == MOST_MESSAGES || self->text_count + 2 > MOST_TEXT)
    quit("the conversation is too long");
  const llama_chat_message message = {role, self->texts + ++self->text_count};
  self->messages[self->message_count++] = message;
}

static void add_text(chat *self, const char *text, size_t length) {
  if (length >= MOST_TEXT - self->text_count) quit("the conversation is too long");
  memcpy(self->texts + self->text_count, text, length);
  self->text_count += length;
}

static void decode(chat *self, llama_token *tokens, int32_t count) {
  if (count > CONTEXT - self->cached_count) quit("the conversation is too long");
  if (llama_decode(self->context, llama_batch_get_one(tokens, count))) quit("llama_decode failed");
  memcpy(self->cached + self->cached_count, tokens, (size_t)count * sizeof *tokens);
  self->cached_count += count;
}

/* The whole conversation is the sampler's prompt, and the model reads what is new in it. */
static void read_prompt(chat *self) {
  static char text[MOST_TEXT];
  llama_token prompt[CONTEXT];
  const char *format = llama_model_chat_template(llama_get_model(self->context), NULL);
  const int32_t length =
      llama_chat_apply_template(format, self->messages, self->message_count, true, text, MOST_TEXT);
  if (length < 0) quit("llama.cpp does not know this model's chat template");
  const int32_t count =
      length > MOST_TEXT ? -1
                         : llama_tokenize(self->vocab, text, length, prompt, CONTEXT, true, true);
  if (count <= 0) quit("the conversation is too long");
  tombola_error error;
  if (tombola_llama_set_prompt(self->sampler, prompt, (size_t)count, &error)) quit(error.message);

  int32_t same = 0;
  while (same < self->cached_count && same < count - 1 && self->cached[same] == prompt[same])
    same++;
  llama_memory_t memory = llama_get_memory(self->context);
  self->cached_count = llama_memory_seq_rm(memory, 0, same, -1) ? same : 0;
  if (!self->cached_count) llama_memory_clear(memory, false);
  decode(self, prompt + self->cached_count, count - self->cached_count);
}

static void answer(chat *self) {
  read_prompt(self);
  start_message(self, "assistant");
  for (;;) {
    llama_token token;
    tombola_error error;
    const tombola_status status =
        tombola_llama_sample(self->sampler, self->context, -1, &token, &error);
    if (status > TOMBOLA_FINISHED) quit(error.message);
    if (status || llama_vocab_is_eog(self->vocab, token)) break;
    char piece[1024];
    const int32_t length = llama_token_to_piece(self->vocab, token, piece, sizeof piece, 0, false);
    if (length < 0) quit("a token is too long");
    add_text(self, piece, (size_t)length);
    printf("%.*s", length, piece);
    (void)fflush(stdout);
    decode(self, &token, 1);
  }
  printf("\n");
}

/* Makes a message of the next line, and tells whether there was one. */
static bool read_question(chat *self) {
  int next = getchar();
  if (next == EOF) return false;
  start_message(self, "user");
  for (; next != EOF && next != '\n'; next = getchar()) {
    const char letter = (char)next;
    if (letter != '\r') add_text(self, &letter, 1);
  }
  return true;
}

static const char *read_grammar(const char *path) {
  static char text[MOST_TEXT];
  FILE *file = fopen(path, "r");
  const size_t length = file ? fread(text, 1, sizeof text, file) : 0;
  if (!length || length == sizeof text) quit("the grammar's file is missing, empty or over 64 KiB");
  (void)fclose(file);
  text[length] = 0;
  return strncmp(text, "\xEF\xBB\xBF", 3) ? text : text + 3; /* skips a byte order mark */
}

int main(int argc, char **argv) {
  if (argc < 2 || argc % 2) quit("usage: chat MODEL.gguf [grammar FILE.gbnf] [SETTING VALUE]...");
  tombola_error error;
  tombola_settings settings = tombola_llama_default_settings();
  tombola_llama_options options = TOMBOLA_LLAMA_OPTIONS_INIT;
  options.settings = &settings;
  for (int i = 2; i < argc; i += 2) {
    if (strcmp(argv[i], "grammar") == 0)
      options.grammar = read_grammar(argv[i + 1]);
    else if (tombola_settings_set(&settings, argv[i], argv[i + 1], &error))
      quit(error.message);
  }

  static chat self;
  llama_log_set(log_errors, NULL);
  llama_backend_init();
  struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (!model) quit("the model cannot be loaded");
  struct llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = CONTEXT;
  parameters.n_threads = parameters.n_threads_batch = 1;
  self.context = llama_init_from_model(model, parameters);
  if (!self.context) quit("the model's context cannot be made");
  self.vocab = llama_model_get_vocab(model);
  self.sampler = tombola_llama_init(self.vocab, &options, &error);
  if (!self.sampler) quit(error.message);

  while (read_question(&self)) answer(&self);

  llama_sampler_free(self.sampler);
  llama_free(self.context);
  llama_model_free(model);
  llama_backend_free();
  tombola_settings_free(&settings);
  return 0;
}
