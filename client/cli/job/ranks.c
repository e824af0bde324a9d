#include "client/cli/job/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/dtype.h"

tb_exit tb_ranks_open(const tb_arguments *arguments, const tb_constraint *constraint,
                      tombola *first, tb_ranks *ranks) {
  tombola_options options = arguments->options;
  options.threads = 1;
  *ranks->handles = first;
  for (ranks->count = 1; ranks->count < arguments->shards;) {
    tombola_error error;
    tombola **handle = &ranks->handles[ranks->count++];
    if (tombola_open(&options, handle, &error) || tb_constraint_share(constraint, *handle, &error))
      return TB_FAILED("%s", error.message);
  }
  return TB_EXIT_OK;
}

void tb_ranks_close(tb_ranks *ranks) {
  for (uint32_t rank = 1; rank < ranks->count; rank++) tombola_close(ranks->handles[rank]);
}

static tombola_status start(const tb_ranks *ranks, uint32_t rank, tombola_step step,
                            const tombola_results *results, tombola_digest *digest,
                            tombola_error *error) {
  const uint64_t vocab_size = step.vocab_size;
  const tombola_slice slice = {(uint32_t)(vocab_size * rank / ranks->count),
                               (uint32_t)(vocab_size * (rank + 1) / ranks->count)};
  const size_t value_bytes = tb_dtype_bytes(step.logits.dtype);
  if (step.logits.rows)
    step.logits.data = (const char *)step.logits.data + slice.begin * value_bytes;
  if (!step.logits.stride) step.logits.stride = vocab_size;
  return tombola_digest_slice(ranks->handles[rank], &step, slice, rank ? NULL : results, digest,
                              error);
}

tombola_status tb_ranks_run(const tb_ranks *ranks, const tombola_step *step,
                            const tombola_results *results, tombola_error *error) {
  tombola_digest digests[TB_MAX_SHARDS] = {{0}};
  tombola_status status = TOMBOLA_OK;
  for (uint32_t rank = 0; rank < ranks->count && !status; rank++)
    status = start(ranks, rank, *step, results, &digests[rank], error);
  if (status) return status;
  const size_t bytes = digests->bytes;
  char *gathered = tb_must(reallocarray(NULL, ranks->count, bytes));
  for (bool again = true; again;) {
    for (uint32_t rank = 0; rank < ranks->count; rank++)
      memcpy(gathered + rank * bytes, digests[rank].data, bytes);
    /* All answer alike, and the first, which has the results, goes last. */
    for (uint32_t rank = ranks->count; rank--;)
      status = tombola_merge(ranks->handles[rank], gathered, ranks->count, &again, &digests[rank],
                             error);
  }
  free(gathered);
  return status;
}
