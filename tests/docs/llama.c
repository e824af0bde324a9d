/* Usage: llama MODEL.gguf GRAMMAR_TEXT PROMPT
 * The block of docs/llama-cpp.md. Prints the text that it draws. */
#include <stdio.h>
#include <string.h>

#include "tombola_llama.h"

static const struct llama_vocab *vocab;

static void emit(llama_token token) {
  char piece[256];
  printf("%.*s", llama_token_to_piece(vocab, token, piece, sizeof piece, 0, true), piece);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
  struct llama_context_params parameters = llama_context_default_params();
  parameters.n_threads = parameters.n_threads_batch = 1;
  struct llama_context *context = llama_init_from_model(model, parameters);
  vocab = llama_model_get_vocab(model);
  const char *json_gbnf = argv[2];
  llama_token prompt[64];
  const size_t prompt_count =
      (size_t)llama_tokenize(vocab, argv[3], (int32_t)strlen(argv[3]), prompt, 64, true, true);
  tombola_error error;
#include "tests/docs/llama-cpp_1.inc"
  llama_free(context);
  llama_model_free(model);
  return status != TOMBOLA_FINISHED;
}
