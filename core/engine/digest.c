#include "core/engine/digest.h"

#include "core/base/error.h"
#include "core/base/sort.h"
#include "core/engine/shard_row.h"

enum { MOST_SHARDS = 1 << 16 };

typedef struct tb_digest_header {
  uint32_t draw_version, exchange, vocab_size, row_count;
  uint64_t bytes;
  tombola_slice slice;
} header;

static tb_shard_state *state_of(const tb_rows *rows, uint32_t index) {
  return rows->planned[index].own;
}

static tombola_status start(tb_digests *digests, const tb_rows *rows, tombola_error *error) {
  /* The other shards have these rows, and so a digest of another size. */
  for (uint32_t i = 0; i < rows->batch.step->row_count; i++)
    if (rows->statuses[i] == TOMBOLA_OUT_OF_MEMORY) return TB_NO_MEMORY(error);
  digests->bytes = sizeof(header);
  for (uint32_t i = 0; i < rows->batch.job_count; i++) digests->bytes += state_of(rows, i)->bytes;
  digests->own = tb_arena_take(rows->planner.arena, digests->bytes, 1);
  return digests->own ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

tombola_status tb_digests_make(tb_digests *digests, tb_rows *rows, tb_backend *backend,
                               tombola_error *error) {
  if (!digests->own) TB_TRY(start(digests, rows, error));
  const tb_planner *planner = &rows->planner;
  memset(digests->own, 0, digests->bytes);
  *digests->own = (header){TOMBOLA_DRAW_VERSION,        digests->exchanges++, planner->vocab_size,
                           rows->batch.step->row_count, digests->bytes,       planner->slice};
  tb_batch batch = rows->batch;
  batch.job_count = 0;
  char *part = (char *)(digests->own + 1);
  for (uint32_t i = 0; i < rows->batch.job_count; part += state_of(rows, i++)->bytes)
    if (state_of(rows, i)->phase != TB_SETTLED)
      batch.jobs[batch.job_count++] = tb_shard_job(&rows->planned[i], (tb_row_digest *)part);

  tombola_status status = backend->start(backend, &batch, NULL);
  if (!status && backend->finish) status = backend->finish(backend, &batch, NULL);

  tb_job *job = batch.jobs;
  part = (char *)(digests->own + 1);
  for (uint32_t i = 0; i < rows->batch.job_count; part += state_of(rows, i++)->bytes) {
    if (state_of(rows, i)->phase == TB_SETTLED) continue;
    if (status) job->status = status;
    tb_shard_seal(&rows->planned[i], job, (tb_row_digest *)part);
    job++->status = TOMBOLA_OK; /* the merge says whether a row has failed */
  }
  return TOMBOLA_OK;
}

static tombola_status check_header(const header *own, const header *other, uint32_t shard,
                                   tombola_error *error) {
  if (other->draw_version != own->draw_version)
    return TB_INVALID(error, "digest %u is of draw version %u, and this build's is %u", shard,
                      other->draw_version, own->draw_version);
  if (other->exchange != own->exchange || other->vocab_size != own->vocab_size ||
      other->row_count != own->row_count || other->bytes != own->bytes ||
      other->slice.begin > other->slice.end)
    return TB_INVALID(error, "digest %u is of another step, or another exchange of this one",
                      shard);
  return TOMBOLA_OK;
}

static tombola_status check_slices(const tb_digests *digests, uint32_t count, tb_arena *arena,
                                   tombola_error *error) {
  tb_pair *slices = TB_ARENA_NEW(arena, tb_pair, (size_t)2 * count);
  if (!slices) return TB_NO_MEMORY(error);
  uint32_t filled = 0, covered = 0;
  for (uint32_t shard = 0; shard < count; shard++) {
    const header *other = (const header *)(digests->gathered + shard * digests->bytes);
    TB_TRY(check_header(digests->own, other, shard, error));
    if (other->slice.begin < other->slice.end)
      slices[filled++] = (tb_pair){other->slice.begin, other->slice.end};
  }
  tb_sort_pairs(slices, filled);
  for (uint32_t i = 0; i < filled && slices[i].key <= covered; covered = slices[i++].value)
    if (slices[i].key < covered)
      return TB_INVALID(error, "two slices hold token %u", slices[i].key);
  if (covered != digests->own->vocab_size)
    return TB_INVALID(error, "no slice holds token %u", covered);
  return TOMBOLA_OK;
}

tombola_status tb_digests_merge(tb_digests *digests, tb_rows *rows, const void *gathered,
                                uint32_t count, tb_backend *host, bool *again,
                                tombola_error *error) {
  tb_arena *arena = rows->planner.arena;
  if (!count || count > MOST_SHARDS || !gathered)
    return TB_INVALID(error, "a merge needs from 1 to %d digests", MOST_SHARDS);
  digests->gathered = (uintptr_t)gathered % _Alignof(header)
                          ? tb_arena_copy(arena, gathered, count, digests->bytes)
                          : (char *)gathered;
  if (!digests->gathered) return TB_NO_MEMORY(error);
  TB_TRY(check_slices(digests, count, arena, error));
  *again = false;
  char *part = digests->gathered + sizeof(header);
  for (uint32_t i = 0; i < rows->batch.job_count; part += state_of(rows, i++)->bytes) {
    if (state_of(rows, i)->phase != TB_SETTLED)
      tb_shard_merge(&rows->planned[i], (tb_row_digest *)part, digests->bytes, count, host);
    *again |= state_of(rows, i)->phase != TB_SETTLED;
  }
  return TOMBOLA_OK;
}
