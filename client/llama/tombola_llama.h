/* Tombola as a llama.cpp sampler. Compile tombola_llama.c with your program, as C or as C++,
 * against your llama.h, and link libtombola. docs/llama-cpp.md has the details.
 *
 *   tombola_llama_options options = TOMBOLA_LLAMA_OPTIONS_INIT;
 *   options.prompt = prompt;
 *   options.prompt_count = prompt_count;
 *   options.grammar = "root ::= [a-z ]+";
 *   struct llama_sampler *sampler = tombola_llama_init(vocab, &options, &error);
 *   while (!llama_decode(context, batch) &&
 *          !tombola_llama_sample(sampler, context, -1, &token, &error))
 *     ...
 *   llama_sampler_free(sampler);
 */
#ifndef TOMBOLA_LLAMA_H
#define TOMBOLA_LLAMA_H

#include <llama.h>

#include "tombola/tombola.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The defaults of llama.cpp's programs: their order, temperature 0.8, top-k 40, top-p 0.95, min-p
 * 0.05, and penalties that count the last 64 tokens, the prompt's too. */
tombola_settings tombola_llama_default_settings(void);

/* The sampler copies all that it keeps of these. */
typedef struct tombola_llama_options {
  size_t size;

  /* NULL is tombola_llama_default_settings(). The model's end tokens join their stop_tokens. */
  const tombola_settings *settings;
  const llama_token *prompt; /* as for tombola_llama_set_prompt */
  size_t prompt_count;

  /* DRY's breakers as strings, none empty, beside any that the settings give as tokens. If this is
   * NULL and they give none, the breakers are llama.cpp's: a line feed, a colon, a double quote and
   * an asterisk. */
  const char *const *dry_breakers;
  size_t dry_breaker_count;

  /* GBNF, from its rule `root`; NULL or empty is none. It applies to the output, before any
   * truncation, and is asked about only the tokens that could change the draw. */
  const char *grammar;
  /* In place of that, any grammar sampler, which is cloned and reset. One that waits for a trigger
   * has to allow the text from its trigger to the end of that token. Otherwise llama.cpp throws a
   * C++ exception, as it does in a chain of its own. */
  const struct llama_sampler *grammar_sampler;
} tombola_llama_options;

#define TOMBOLA_LLAMA_OPTIONS_INIT TOMBOLA_SIZED(tombola_llama_options)

/* A sampler that takes the place of a whole chain, or of its end: it selects a token, from whatever
 * candidates the samplers before it leave. Every token that it accepts counts as output. It can be
 * cloned and reset, and is freed by llama_sampler_free. It reports no probabilities, whatever
 * `logprobs` is. `options` may be NULL. NULL on failure, as for a grammar that does not parse. */
struct llama_sampler *tombola_llama_init(const struct llama_vocab *vocab,
                                         const tombola_llama_options *options,
                                         tombola_error *error);

/* The same sampler, with nothing taken from a model: no end tokens, breakers or grammar are added.
 * If `settings` is NULL, they are Tombola's defaults. */
struct llama_sampler *tombola_llama_sampler(const tombola_settings *settings, int32_t vocab_size,
                                            tombola_error *error);

/* The calls below take such a sampler, or a chain that ends with one. Anything else is an
 * INVALID_ARGUMENT. */

/* Resets Tombola's sampler and its grammar, but no other in its chain, and starts it from a prompt.
 * Penalties and bad words see a prompt, while stops, min_tokens and max_tokens see only the output.
 * A program that accepts its prompt into a chain calls this afterwards. llama_sampler_reset forgets
 * the prompt. Errors, after which it needs a reset or another prompt: those of tombola_apply. */
tombola_status tombola_llama_set_prompt(struct llama_sampler *sampler, const llama_token *tokens,
                                        size_t count, tombola_error *error);

/* In place of llama_sampler_sample: draws a token and accepts it, and returns an error where that
 * would abort for want of a token. Without a chain it reads the logits where they are. If the
 * context has a backend sampler, it draws from the candidates that that leaves. TOMBOLA_FINISHED,
 * which gives no token, means that the settings' stops have ended the sequence. Errors: those of
 * tombola_run, and INVALID_ARGUMENT if a backend sampler has already chosen the token, or the
 * output has a token that the grammar forbids. */
tombola_status tombola_llama_sample(struct llama_sampler *sampler, struct llama_context *context,
                                    int32_t index, llama_token *token, tombola_error *error);

/* Tells whether the tokens accepted so far have ended the sequence, and why. Ask after each
 * llama_sampler_sample, which has to return a token even past the end. It then gives a stop token,
 * or the best candidate if none is left, and accepting that leaves the sequence ended.
 * Errors: those of tombola_run. */
tombola_status tombola_llama_finish(struct llama_sampler *sampler, tombola_finish *finish,
                                    tombola_error *error);

/* How the last draw went; TOMBOLA_FINISHED if it came after the end. llama_sampler_apply cannot
 * fail, so on NaN logits, say, it selects -1, and llama_sampler_sample then aborts. */
tombola_status tombola_llama_status(const struct llama_sampler *sampler, tombola_error *error);

#ifdef __cplusplus
}
#endif

#endif
