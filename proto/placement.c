#include "proto/placement.h"

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/message.h"
#include "tombola/v1/service.pb-c.h"

static tb_matrix dense_matrix(const char *name, const tombola_logits *logits, size_t width) {
  return (tb_matrix){name,
                     logits->data,
                     logits->memory,
                     logits->rows,
                     width,
                     logits->stride ? logits->stride : width,
                     tb_dtype_bytes(logits->dtype)};
}

tb_matrix tb_matrix_of(const tombola_step *step, tb_matrix_kind kind) {
  if (kind == TB_LOGITS) return dense_matrix("logits", &step->logits, step->vocab_size);
  if (kind == TB_DRAFT_LOGITS)
    return dense_matrix("draft_logits", &step->draft_logits, tb_draft_vocab_size(step));
  const tombola_masks *masks = &step->masks;
  return (tb_matrix){"masks",      (const char *)masks->data, masks->memory,      masks->rows,
                     masks->words, tb_mask_stride(step),      sizeof *masks->data};
}

static tombola_logits *logits_of(tombola_step *step, tb_matrix_kind kind) {
  return kind == TB_LOGITS ? &step->logits : &step->draft_logits;
}

void tb_matrix_move(tombola_step *step, tb_matrix_kind kind, const void *data,
                    tombola_memory memory, size_t stride) {
  if (kind == TB_MASKS) {
    step->masks = (tombola_masks){data, step->masks.rows, step->masks.words, stride, memory};
    return;
  }
  tombola_logits *logits = logits_of(step, kind);
  *logits = (tombola_logits){data, logits->dtype, logits->rows, stride, memory};
}

size_t tb_matrix_span(const tb_matrix *matrix) {
  return tb_rows_span(matrix->rows, matrix->width, matrix->stride, matrix->value_bytes);
}

bool tb_placement_to_wire(const tb_placement *placement, const tombola_step *step,
                          Tombola__V1__DecodeRequest *request, tb_arena *arena) {
  Tombola__V1__RegionRows **fields[TB_MATRICES] = {&request->logits_region, &request->masks_region,
                                                   &request->draft_logits_region};
  request->ready_event = placement->ready_event;
  for (tb_matrix_kind kind = 0; kind < TB_MATRICES; kind++) {
    const tb_region_place place = placement->places[kind];
    if (!place.region) continue;
    Tombola__V1__RegionRows *rows = tb_new_message(&tombola__v1__region_rows__descriptor, arena);
    if (!rows) return false;
    const tb_matrix matrix = tb_matrix_of(step, kind);
    rows->region = place.region;
    rows->offset = place.offset;
    rows->rows = (uint32_t)matrix.rows;
    rows->stride = matrix.stride;
    *fields[kind] = rows;
  }
  if (!request->masks_region) return true;
  request->masks_region->mask_words = step->masks.words;
  request->mask_count = 0;
  return true;
}

tombola_status tb_placement_from_wire(const Tombola__V1__DecodeRequest *request, tombola_step *step,
                                      tb_placement *placement, tombola_error *error) {
  const Tombola__V1__RegionRows *fields[TB_MATRICES] = {
      request->logits_region, request->masks_region, request->draft_logits_region};
  *placement = (tb_placement){.ready_event = request->ready_event};
  for (tb_matrix_kind kind = 0; kind < TB_MATRICES; kind++) {
    const Tombola__V1__RegionRows *sent = fields[kind];
    if (!sent) continue;
    const tb_matrix given = tb_matrix_of(step, kind);
    if (given.rows) return TB_INVALID(error, "%s are both inline and in a region", given.name);
    if (!sent->region) return TB_INVALID(error, "%s_region names no region", given.name);
    placement->places[kind] = (tb_region_place){sent->region, sent->offset};
    if (kind == TB_MASKS)
      step->masks = (tombola_masks){.rows = sent->rows, .words = sent->mask_words};
    else
      logits_of(step, kind)->rows = sent->rows;
    tb_matrix_move(step, kind, NULL, TOMBOLA_HOST, sent->stride);
  }
  return TOMBOLA_OK;
}
