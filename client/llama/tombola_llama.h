/* Tombola as a llama.cpp sampler. Compile tombola_llama.c with your program, against your llama.h,
 * and link libtombola.
 *
 *   tombola_settings settings = tombola_default_settings();
 *   settings.order = TOMBOLA_ORDER_LLAMA_CPP;
 *   settings.top_p = 0.95;
 *   struct llama_sampler *sampler = tombola_llama_sampler(&settings, vocab_size, &error);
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

/* A sampler that takes the place of a whole chain, or of its end: it selects a token, from whatever
 * candidates the samplers before it leave. Every token that it accepts counts as output, as in
 * llama.cpp. It can be cloned and reset, and copies `settings`, which may be NULL.
 * NULL on failure: INVALID_ARGUMENT, OUT_OF_MEMORY. */
struct llama_sampler *tombola_llama_sampler(const tombola_settings *settings, int32_t vocab_size,
                                            tombola_error *error);

/* In place of llama_sampler_sample: draws from the logits where they are, and accepts the token.
 * `sampler` is one that the call above made, and not a chain. TOMBOLA_FINISHED, which gives no
 * token, means that the settings' stops have ended the sequence. Errors: those of tombola_run. */
tombola_status tombola_llama_sample(struct llama_sampler *sampler, struct llama_context *context,
                                    int32_t index, llama_token *token, tombola_error *error);

/* How the last draw went. llama_sampler_apply cannot fail, so on NaN logits, say, it selects -1,
 * and llama_sampler_sample then aborts. */
tombola_status tombola_llama_status(const struct llama_sampler *sampler, tombola_error *error);

#ifdef __cplusplus
}
#endif

#endif
