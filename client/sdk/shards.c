#include "client/sdk/shards.h"

#include "client/sdk/results.h"
#include "core/base/error.h"

static tombola_status check_slice(const tombola_step *step, tombola_slice slice,
                                  tombola_error *error) {
  if (!step->vocab_size) return TB_INVALID(error, "vocab_size is 0");
  if (slice.begin > slice.end || slice.end > step->vocab_size)
    return TB_INVALID(error, "tokens %u to %u are no slice of a vocabulary of %u", slice.begin,
                      slice.end, step->vocab_size);
  if (step->sparse_count)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "a sharded step takes dense rows, not sparse ones");
  if (tb_has_device_drafts(step))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "a sharded step takes no device_drafts");
  return TOMBOLA_OK;
}

/* The engine's step is as wide as the slice. The rest of it is checked at its own width first. */
static tombola_status narrow(const tombola_step *step, tombola_slice slice,
                             const tombola_results *results, tb_sharded_step *own,
                             tombola_error *error) {
  size_t score_count;
  if (!step || step->size != sizeof *step) return tb_step_check(step, &score_count, error);
  own->step = *tb_with_row_count(step, &own->step);
  own->step.logits = (tombola_logits){0};
  TB_TRY(tb_step_check(&own->step, &score_count, error));
  TB_TRY(tb_results_reserve(results, &own->step, score_count, error));
  TB_TRY(check_slice(step, slice, error));
  if (slice.begin < slice.end) {
    own->step.vocab_size = slice.end - slice.begin;
    own->step.logits = step->logits;
    own->step.masks = (tombola_masks){0}; /* They are as wide as the whole vocabulary. */
    TB_TRY(tb_step_check(&own->step, &score_count, error));
    own->step.masks = step->masks;
  }
  own->results = *results;
  own->envelope = tb_envelope_for(&own->step, results);
  if (!tb_has_device_results(&own->envelope.device)) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                 "the host merges shards, so they have no device results");
}

/* Ends the step unless there is another digest to exchange. */
static tombola_status exchange(tb_sharded_step *own, const void *digests, uint32_t count,
                               tombola_digest *next, tombola_error *error) {
  tb_outcome outcome;
  const tombola_status status =
      tb_engine_exchange(own->transport->engine, digests, count, next, &outcome, error);
  if (next->bytes) return TOMBOLA_OK;
  own->transport = NULL;
  const tombola_status first =
      tb_results_fill(&own->results, &own->step, &outcome, NULL, status ? NULL : error);
  return status ? status : first;
}

tombola_status tombola_digest_slice(tombola *handle, const tombola_step *step, tombola_slice slice,
                                    const tombola_results *results, tombola_digest *digest,
                                    tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_idle_transport(handle, &transport, error));
  if (!transport->engine)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "shards need an embedded handle, and this one is served");
  if (!digest) return TB_INVALID(error, "there is nowhere to put the digest");
  tb_sharded_step *own = tb_sharded_step_of(handle);
  TB_TRY(narrow(step, slice, results ? results : &tb_no_results, own, error));
  TB_TRY(tb_engine_start_shard(transport->engine, transport->sequences, &own->envelope,
                               step->vocab_size, slice, error));
  own->transport = transport;
  return exchange(own, NULL, 0, digest, error);
}

tombola_status tombola_merge(tombola *handle, const void *digests, uint32_t count, bool *again,
                             tombola_digest *next, tombola_error *error) {
  if (!again || !next) return TB_INVALID(error, "there is nowhere to put the answer");
  *again = false;
  if (!handle || !tb_sharded_step_of(handle)->transport)
    return TB_INVALID(error, "no sharded step is under way");
  const tombola_status status = exchange(tb_sharded_step_of(handle), digests, count, next, error);
  *again = next->bytes;
  return status;
}
