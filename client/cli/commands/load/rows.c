#include "client/cli/commands/load/rows.h"

#include <math.h>
#include <string.h>

#include "core/base/seeds.h"
#include "core/settings/search.h"

enum { INVENTED_ROWS = 16, LIKELY_TOKENS = 64, FEWEST_WINDOWS = 16 };
enum { MOST_STEP_BYTES = 1 << 30, MOST_SPARE_BYTES = 1 << 28 };

/* Rounds towards zero. The values are below 2^16, and f16's subnormal ones become 0. */
static void store(uint8_t *row, tombola_dtype dtype, size_t token, float logit) {
  uint32_t bits;
  memcpy(&bits, &logit, sizeof bits);
  if (dtype == TOMBOLA_F32) {
    memcpy(row + token * sizeof bits, &bits, sizeof bits);
    return;
  }
  uint16_t half = (uint16_t)(bits >> 16);
  if (dtype == TOMBOLA_F16) {
    const uint32_t rebiased = (bits & INT32_MAX) - ((127 - 15) << 23);
    half = (uint16_t)((half & 0x8000) | (fabsf(logit) < 0x1p-14F ? 0 : rebiased >> 13));
  }
  memcpy(row + token * sizeof half, &half, sizeof half);
}

/* A bell of unlikely tokens, and a few whose probabilities fall off as a power of their rank. */
static void invent_row(uint8_t *row, const tb_logits_file *file, uint64_t key) {
  for (uint32_t token = 0; token < file->vocab_size; token++) {
    const uint64_t word = tb_mix(key++);
    uint32_t sum = 0;
    for (int part = 0; part < 4; part++) sum += (uint16_t)(word >> 16 * part);
    store(row, file->logits.dtype, token, 3.5F * ((float)sum * 0x1p-16F - 2));
  }
  for (int rank = LIKELY_TOKENS; rank > 0; rank--)
    store(row, file->logits.dtype, (tb_mix(key++) >> 32) * file->vocab_size >> 32,
          16 - 1.5F * logf((float)rank));
}

void tb_invent_logits(const tb_arguments *arguments, tb_logits_file *file) {
  *file = (tb_logits_file){.logits = {.dtype = arguments->load.dtype, .rows = INVENTED_ROWS},
                           .vocab_size = (uint32_t)arguments->load.vocab_size};
  const size_t row_bytes = tb_logits_file_row_bytes(file);
  file->storage.size = INVENTED_ROWS * row_bytes;
  file->logits.data = file->storage.data = tb_must(malloc(file->storage.size));
  for (uint64_t row = 0; row < INVENTED_ROWS; row++)
    invent_row(file->storage.data + row * row_bytes, file, (row + 1) << 32);
}

/* Steps of the golden ratio spread the disagreements evenly, and with no period. */
static bool drafter_agrees(size_t draft, uint64_t percent) {
  return fmod((double)(draft + 1) * 0.6180339887498949, 1) * 100 < (double)percent;
}

/* A drafter that disagrees has the target's logits, moved on by a token. */
static void fill_group(const tb_setup *setup, const tb_load_rows *rows, size_t group) {
  const size_t bytes = rows->row_bytes;
  for (size_t i = 0; i < rows->targets; i++) {
    const uint32_t source = (uint32_t)((group * rows->targets + i) % setup->file.logits.rows);
    const uint8_t *row = tb_logits_file_rows(&setup->file, source, 1).data;
    memcpy(tb_target_rows(rows, group) + i * bytes, row, bytes);
    if (i >= rows->drafts) continue;
    const bool agrees =
        drafter_agrees(group * rows->drafts + i, setup->arguments->load.agreement_percent);
    const size_t shift = agrees ? 0 : bytes / setup->file.vocab_size;
    uint8_t *draft = tb_draft_rows(rows, group) + i * bytes;
    memcpy(draft + shift, row, bytes - shift);
    memcpy(draft, row + bytes - shift, shift);
  }
}

tb_exit tb_load_rows_make(const tb_setup *setup, uint32_t copies, tb_load_rows *rows) {
  const tb_load_options *options = &setup->arguments->load;
  *rows = (tb_load_rows){.row_bytes = tb_logits_file_row_bytes(&setup->file)};
  if (options->workload == TB_SPECULATIVE) rows->drafts = (uint32_t)options->drafts;
  rows->targets =
      options->workload == TB_BEAM ? (uint32_t)tb_widest_beam(&setup->settings) : rows->drafts + 1;
  const size_t group_bytes = (rows->targets + rows->drafts) * rows->row_bytes;
  if (options->batch * group_bytes > MOST_STEP_BYTES)
    return TB_MISUSED("a step would hold %zu MiB of logits, and the limit is %d; lower --batch",
                      (size_t)options->batch * group_bytes >> 20, MOST_STEP_BYTES >> 20);

  const size_t to_cover_file = (setup->file.logits.rows - 1) / rows->targets + 1;
  const size_t wanted = to_cover_file > FEWEST_WINDOWS ? to_cover_file : FEWEST_WINDOWS;
  const size_t affordable = 1 + MOST_SPARE_BYTES / copies / group_bytes;
  rows->windows = (uint32_t)(wanted < affordable ? wanted : affordable);
  rows->groups = (uint32_t)options->batch + rows->windows - 1;
  rows->size = rows->groups * group_bytes;
  rows->data = tb_must(malloc(rows->size));
  for (size_t group = 0; group < rows->groups; group++) fill_group(setup, rows, group);
  return tb_check_unchanged(&setup->file, setup->arguments->path);
}

void tb_load_rows_free(tb_load_rows *rows) { free(rows->data); }
