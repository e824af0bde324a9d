/* One row of a sharded step: what each shard says of its slice, exchange by exchange, until the row
 * is settled. Every shard sees the same digests, and so goes through the same phases.
 *
 * CANDIDATES  A shard lists its first k tokens, or without top-k its frontier: those that beat all
 *             that rank ahead of them. Without top-k, shards take only stages that keep a prefix of
 *             the rank order, and the winner of any prefix is on its slice's frontier. So the lists
 *             hold the token.
 * NUCLEUS     Under top-p alone: the total mass, and the mass ahead of each candidate.
 * LOGPROBS    The total mass, and the number of tokens ahead of the one drawn. */
#ifndef TOMBOLA_CORE_ENGINE_SHARD_ROW_H
#define TOMBOLA_CORE_ENGINE_SHARD_ROW_H

#include "core/draw/backend.h"
#include "core/engine/emission.h"

/* A frontier has about log(columns) tokens; one that fills this takes another exchange. */
enum { TB_FRONTIER_SIZE = 40 };

typedef enum tb_shard_phase { TB_CANDIDATES, TB_NUCLEUS, TB_LOGPROBS, TB_SETTLED } tb_shard_phase;

/* The start of a row's part of a digest. */
typedef struct tb_row_digest {
  alignas(uint64_t) tb_fingerprint fingerprint;
  int32_t status, culprit;
  uint32_t count, top_count;
} tb_row_digest;

/* Tokens, in a digest or gathered from several. */
typedef struct tb_token_logits {
  int32_t *tokens;
  float *logits;
  float *given; /* NULL unless they are candidates for raw logprobs */
  uint32_t count;
} tb_token_logits;

/* Where the rest lies: the two lists, or in later phases the sums. */
typedef struct tb_digest_parts {
  tb_token_logits candidates, top;
  uint64_t *masses;
  uint32_t *counts; /* after the two masses of TB_LOGPROBS */
} tb_digest_parts;

typedef struct tb_shard_state {
  tb_shard_phase phase;
  tombola_status status;
  const char *message;

  /* Fixed by the settings. */
  tb_fingerprint fingerprint;
  bool by_frontier, asks_about_nucleus;
  bool sums_logprobs; /* in an exchange of their own */
  bool raw;           /* those are raw or masked, and so of the logits as given */
  uint32_t list_size, top_size;
  size_t bytes; /* a multiple of 8 */

  /* This shard's work in the exchange under way. */
  tb_plan slice;
  tb_operation operations[2];
  tb_shard_operands operands;
  tb_mark marks[TB_FRONTIER_SIZE];
  uint32_t mark_count;

  /* What the shards have said. */
  tb_token_logits candidates, top;
  tb_token_logits frontier; /* of the whole row, in reverse rank order: those not yet ruled out */
  float max;
  tb_emission emission;
} tb_shard_state;

tb_digest_parts tb_digest_parts_of(const tb_shard_state *self, tb_row_digest *digest);

/* Makes the job that writes most of a zeroed digest; once that has run, writes the rest. */
tb_job tb_shard_job(const tb_row *row, tb_row_digest *digest);
void tb_shard_seal(const tb_row *row, const tb_job *job, tb_row_digest *digest);

/* Moves the row on, given each shard's digest `stride` bytes after the one before. `host` is a CPU
 * back end. A row that fails is settled. */
void tb_shard_merge(const tb_row *row, tb_row_digest *first, size_t stride, uint32_t count,
                    tb_backend *host);

#endif
