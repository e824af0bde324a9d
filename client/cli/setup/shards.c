#include "client/cli/setup/shards.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/dtype.h"

tb_exit tb_shards_open(const tb_arguments *arguments, const tb_constraint *constraint,
                       tombola *first, tb_shards *shards) {
  tombola_options options = arguments->options;
  options.threads = 1;
  *shards->handles = first;
  for (shards->count = 1; shards->count < arguments->shards;) {
    tombola_error error;
    tombola **handle = &shards->handles[shards->count++];
    if (tombola_open(&options, handle, &error) || tb_constraint_share(constraint, *handle, &error))
      return TB_FAILED("%s", error.message);
  }
  return TB_EXIT_OK;
}

void tb_shards_close(tb_shards *shards) {
  for (uint32_t shard = 1; shard < shards->count; shard++) tombola_close(shards->handles[shard]);
}

static tombola_status start(const tb_shards *shards, uint32_t shard, tombola_step step,
                            const tombola_results *results, tombola_digest *digest,
                            tombola_error *error) {
  const uint64_t vocab_size = step.vocab_size;
  const tombola_slice slice = {(uint32_t)(vocab_size * shard / shards->count),
                               (uint32_t)(vocab_size * (shard + 1) / shards->count)};
  const size_t value_bytes = tb_dtype_bytes(step.logits.dtype);
  if (step.logits.rows)
    step.logits.data = (const char *)step.logits.data + slice.begin * value_bytes;
  if (!step.logits.stride) step.logits.stride = vocab_size;
  return tombola_digest_slice(shards->handles[shard], &step, slice, shard ? NULL : results, digest,
                              error);
}

tombola_status tb_shards_run(const tb_shards *shards, const tombola_step *step,
                             const tombola_results *results, tombola_error *error) {
  tombola_digest digests[TB_MAX_SHARDS] = {{0}};
  tombola_status status = TOMBOLA_OK;
  for (uint32_t shard = 0; shard < shards->count && !status; shard++)
    status = start(shards, shard, *step, results, &digests[shard], error);
  if (status) return status;
  const size_t bytes = digests->bytes;
  char *gathered = tb_must(reallocarray(NULL, shards->count, bytes));
  for (bool again = true; again;) {
    for (uint32_t shard = 0; shard < shards->count; shard++)
      memcpy(gathered + shard * bytes, digests[shard].data, bytes);
    /* Every shard gives the same answer. The first has the results, so it goes last and its status
     * is the one returned. */
    for (uint32_t shard = shards->count; shard--;)
      status = tombola_merge(shards->handles[shard], gathered, shards->count, &again,
                             &digests[shard], error);
  }
  free(gathered);
  return status;
}
