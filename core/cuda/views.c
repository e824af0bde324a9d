#include "core/cuda/views.h"

#include <stdlib.h>

#include "core/base/clear.h"
#include "core/base/dtype.h"

/* The kinds of list, as the cache and packet->shared name them. */
enum { BANNED = 1, ALLOWED, OVERLAY, INPUT };

/* A tile of the noise's counters, so that a view's groups start at a whole run of them. */
enum { ORIGIN_UNIT = 64 * TB_GROUP };

/* ---- Host memory that tasks share ---- */

/* The copy that has this name, or else new room for the caller to fill, if `host` is not NULL. */
static tb_cuda_address share(tb_packet *packet, tb_cuda_arena *arena, tb_copy_name name,
                             size_t bytes) {
  const tb_copy *copy = tb_copies_find(&packet->shared, name);
  if (copy) return (tb_cuda_address){NULL, (void *)copy->device};
  const tb_cuda_address room = tb_cuda_take(arena, bytes);
  tb_copies_add(&packet->shared, (tb_copy){.name = name, .device = room.device});
  return room;
}

static const void *pack_input(tb_packet *packet, const void *data, size_t bytes) {
  if (!bytes) return NULL;
  const tb_cuda_address copy =
      share(packet, &packet->inputs, (tb_copy_name){{(uintptr_t)data, INPUT, bytes}}, bytes);
  if (copy.host) memcpy(copy.host, data, bytes);
  return copy.device;
}

static const void *pack_pieces(tb_packet *packet, const tb_pieces *pieces, size_t offset,
                               size_t bytes) {
  const tb_cuda_address copy =
      share(packet, &packet->inputs, (tb_copy_name){{offset, (uintptr_t)pieces, bytes}}, bytes);
  if (!copy.host) return copy.device;
  const size_t end = offset + bytes;
  size_t at = offset;
  for (const tb_piece *piece = tb_piece_at(pieces, offset); at < end; piece++) {
    const size_t length = (piece->end < end ? piece->end : end) - at;
    memcpy((char *)copy.host + (at - offset), (const char *)piece->data + (at - piece->begin),
           length);
    at += length;
  }
  return copy.device;
}

/* ---- The row ---- */

static const void *pack_logits(tb_packet *packet, const tb_row_plan *plan) {
  const tb_row_input *input = &plan->input;
  const size_t bytes = (plan->columns - tb_first_column(input)) * tb_dtype_bytes(input->dtype);
  if (input->kind == TB_SCATTERED)
    return pack_pieces(packet, input->scattered.pieces, input->scattered.offset, bytes);
  if (input->kind == TB_SPARSE) return pack_input(packet, input->sparse.logits, bytes);
  const tb_dense_input dense = input->kind == TB_SLICE ? input->slice.from_first : input->dense;
  return dense.memory == TOMBOLA_DEVICE ? dense.logits : pack_input(packet, dense.logits, bytes);
}

/* Shifts the positions until the chunks are aligned. A row that does not start at a multiple of its
 * own type's size has no aligned chunk, so all of it is listed. */
static void place_dense_row(const tb_row_plan *plan, tb_cuda_view *view) {
  const uint32_t width_bits = plan->input.dtype == TOMBOLA_F32 ? 2 : 1,
                 first = tb_first_column(&plan->input);
  const bool has_chunks = !(view->logits & ((1U << width_bits) - 1));
  const uint32_t shift =
      ((uint32_t)(view->logits >> width_bits) - first) & ((TB_CUDA_ALIGNMENT >> width_bits) - 1);
  view->begin = first % ORIGIN_UNIT + shift;
  view->origin = (int32_t)(first - view->begin);
  view->end = view->begin + (plan->columns - first);
  view->logits -= view->begin << width_bits;
  view->first_chunk = (view->begin + TB_CUDA_CHUNK - 1) / TB_CUDA_CHUNK;
  if (has_chunks && view->end / TB_CUDA_CHUNK > view->first_chunk) {
    view->chunk_count = view->end / TB_CUDA_CHUNK - view->first_chunk;
    view->window_count = tb_tile_count(view) * (TB_CUDA_TILE / TB_CUDA_WINDOW);
  }
  view->listed_count = view->end - view->begin - view->chunk_count * TB_CUDA_CHUNK;
}

/* ---- The filter ---- */

static const void *pack_rule_list(tb_packet *packet, uint64_t version, uint32_t kind,
                                  const void *items, size_t bytes) {
  if (!version || !bytes) return pack_input(packet, items, bytes);
  return tb_cuda_cache_list(&packet->cache, version, kind, items, bytes);
}

static int by_id(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

/* They must be sorted if the kernel looks tokens up among them, as it does an overlay's. */
static const int32_t *pack_forbidden_tokens(tb_packet *packet, tombola_tokens tokens, bool sorts) {
  if (!tokens.count) return NULL;
  const tb_cuda_address copy = tb_cuda_take(&packet->tables, tokens.count * sizeof *tokens.ids);
  if (!copy.host) return NULL;
  memcpy(copy.host, tokens.ids, tokens.count * sizeof *tokens.ids);
  if (sorts) qsort(copy.host, tokens.count, sizeof *tokens.ids, by_id);
  return copy.device;
}

static void pack_forbidden(tb_packet *packet, const tb_row_plan *plan, bool sorts,
                           tb_cuda_filter *filter) {
  const tb_sampling_params *params = plan->params;
  if (plan->mask) {
    const uint32_t words = ((tb_is_sparse(plan) ? plan->vocab_size : plan->columns) + 31) / 32;
    filter->has_mask = true;
    filter->mask_words = plan->mask_words < words ? plan->mask_words : words;
    filter->mask = plan->mask_memory == TOMBOLA_DEVICE
                       ? plan->mask
                       : pack_input(packet, plan->mask, filter->mask_words * sizeof *plan->mask);
  }
  filter->has_allowed = params->allowed.ids;
  filter->allowed_count = filter->has_allowed ? (uint32_t)params->allowed.count : 0;
  filter->allowed = pack_rule_list(packet, params->version, ALLOWED, params->allowed.ids,
                                   filter->allowed_count * sizeof *filter->allowed);
  filter->banned_count = (uint32_t)params->banned.count;
  filter->banned = pack_rule_list(packet, params->version, BANNED, params->banned.items,
                                  filter->banned_count * sizeof *filter->banned);
  filter->forbidden_count = (uint32_t)plan->forbidden.count;
  filter->forbidden = pack_forbidden_tokens(packet, plan->forbidden, sorts);
}

static const tb_cuda_stop_test *pack_stop_test(tb_packet *packet, const tb_stop_test *test) {
  const tombola_tokens others = {test->whole.forbidden.ids, test->others};
  tb_cuda_stop_test packed = {.others = pack_forbidden_tokens(packet, others, true),
                              .other_count = (uint32_t)others.count,
                              .vocab_size = test->whole.vocab_size};
  pack_forbidden(packet, &test->whole, true, &packed.whole);
  return tb_cuda_copy(&packet->tables, &packed, sizeof packed);
}

static tb_cuda_overlay pack_base(tb_packet *packet, const tb_row_plan *plan) {
  const uint32_t count = tb_entry_count(plan->overlay);
  if (!count) return (tb_cuda_overlay){0};
  if (plan->log) return tb_cuda_cache_overlay(&packet->cache, plan, &packet->tables);
  const tb_cuda_address copy =
      share(packet, &packet->tables, (tb_copy_name){{(uintptr_t)plan->overlay, OVERLAY}},
            (size_t)count * TB_CUDA_ENTRY_BYTES);
  if (copy.host) tb_cuda_write_overlay(copy.host, plan->overlay);
  return (tb_cuda_overlay){copy.device, count, false};
}

static void pack_filter(tb_packet *packet, const tb_row_plan *plan, tb_cuda_view *view) {
  tb_cuda_filter *filter = &view->filter;
  view->open =
      tb_cuda_take(&packet->scratch, (size_t)tb_tile_count(view) * TB_CUDA_TILE / 8).device;
  pack_forbidden(packet, plan, tb_entry_count(plan->overlay) || tb_entry_count(plan->delta),
                 filter);
  if (plan->stop_test) view->stop_test = pack_stop_test(packet, plan->stop_test);
  const bool is_cached = plan->log && tb_entry_count(plan->overlay);
  filter->overlays[0] =
      tb_cuda_copy_overlays(&packet->tables, is_cached ? &plan->log->changes : NULL, plan->delta);
  filter->overlays[1] = pack_base(packet, plan);
  filter->penalties = plan->params->penalties;
  if (plan->first_draft < plan->draft_limit) {
    filter->first_draft = plan->first_draft;
    filter->draft_limit = plan->draft_limit;
  }
  if (view->is_sparse) return;
  view->listed_count += filter->overlays[0].count + filter->overlays[1].count +
                        (filter->draft_limit - filter->first_draft);
}

void tb_pack_view(tb_packet *packet, const tb_row_plan *plan, bool is_raw, tb_cuda_view *view) {
  tb_clear(view, sizeof *view);
  view->logits = (uintptr_t)pack_logits(packet, plan);
  view->dtype = (uint8_t)plan->input.dtype;
  view->is_raw = is_raw;
  if (tb_is_sparse(plan)) {
    view->is_sparse = true;
    view->listed_tokens =
        (uint32_t *)pack_input(packet, plan->input.sparse.ids, plan->columns * sizeof(int32_t));
    view->end = plan->vocab_size;
    view->listed_count = plan->columns;
  } else {
    place_dense_row(plan, view);
  }
  const bool has_filter = tb_has_filter(plan);
  if (has_filter) pack_filter(packet, plan, view);
  view->is_plain = !is_raw && !has_filter && view->window_count;
  const size_t maxima = (size_t)view->window_count + view->listed_count;
  view->maxima = tb_cuda_take(&packet->scratch, maxima * sizeof *view->maxima).device;
  if (view->listed_count && !view->is_sparse)
    view->listed_tokens =
        tb_cuda_take(&packet->scratch, view->listed_count * sizeof(uint32_t)).device;
}
