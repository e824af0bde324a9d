#include "core/cuda/views.h"

#include "core/base/dtype.h"

/* The last part of a spot's name. */
enum { BYTES, BANNED, ALLOWED, OVERLAY };

static const void *copy_once(tb_zone *zone, tb_spot_name name, const void *data, size_t bytes) {
  bool is_new;
  const tb_spot spot = tb_zone_share(zone, name, bytes, &is_new);
  if (is_new && spot.host && bytes) memcpy(spot.host, data, bytes);
  return spot.device;
}

const void *tb_pack_bytes(tb_packet *packet, const void *data, size_t bytes) {
  if (!bytes) return NULL;
  return copy_once(&packet->plans, (tb_spot_name){{(uintptr_t)data, bytes, BYTES}}, data, bytes);
}

static const void *pack_pieces(tb_packet *packet, const tb_pieces *pieces, size_t offset,
                               size_t bytes) {
  bool is_new;
  const tb_spot_name name = {{offset, bytes, (uintptr_t)pieces}};
  const tb_spot spot = tb_zone_share(&packet->plans, name, bytes, &is_new);
  if (!is_new || !spot.host) return spot.device;
  const size_t end = offset + bytes;
  size_t at = offset;
  for (const tb_piece *piece = tb_piece_at(pieces, offset); at < end; piece++) {
    const size_t length = (piece->end < end ? piece->end : end) - at;
    memcpy((char *)spot.host + (at - offset), (const char *)piece->data + (at - piece->begin),
           length);
    at += length;
  }
  return spot.device;
}

static const void *pack_logits(tb_packet *packet, const tb_row_plan *plan) {
  const size_t bytes = tb_columns_in_memory(plan) * tb_dtype_bytes(plan->dtype);
  if (plan->pieces) return pack_pieces(packet, plan->pieces, plan->offset, bytes);
  if (plan->logits_memory == TOMBOLA_DEVICE) return plan->logits;
  return tb_pack_bytes(packet, plan->logits, bytes);
}

static tb_cuda_view view_as_given(tb_packet *packet, const tb_row_plan *plan, float unusable) {
  tb_cuda_view view = {
      .logits = pack_logits(packet, plan), .dtype = plan->dtype, .unusable = unusable};
  if (plan->ids) {
    view.ids = tb_pack_bytes(packet, plan->ids, plan->columns * sizeof *plan->ids);
    view.token_limit = plan->vocab_size;
    view.listed_count = plan->columns;
    view.listed = tb_zone_take(&packet->work, plan->columns * sizeof *view.listed).device;
  } else {
    view.first_token = plan->first_column;
    view.token_limit = plan->columns;
    view.group_limit = (plan->columns + TB_GROUP - 1) / TB_GROUP;
    view.group_keys =
        tb_zone_take(&packet->work, view.group_limit * sizeof *view.group_keys).device;
  }
  return view;
}

tb_cuda_view tb_pack_raw_view(tb_packet *packet, const tb_row_plan *plan) {
  return view_as_given(packet, plan, -INFINITY);
}

/* ---- What forbids ---- */

static const void *pack_rule_list(tb_packet *packet, uint64_t version, uint64_t which,
                                  const void *data, size_t bytes) {
  if (!version || !bytes) return tb_pack_bytes(packet, data, bytes);
  return copy_once(&packet->kept, (tb_spot_name){{version, bytes, which}}, data, bytes);
}

static void pack_forbidden(tb_packet *packet, const tb_row_plan *plan, tb_cuda_view *view) {
  const tb_rules *rules = plan->rules;
  const uint32_t words = (view->token_limit + 31) / 32;
  view->open = tb_zone_take(&packet->work, words * sizeof *view->open).device;
  view->has_mask = plan->mask;
  view->mask_words = plan->mask_words < words ? plan->mask_words : words;
  view->mask = plan->mask;
  if (plan->mask && plan->mask_memory == TOMBOLA_HOST)
    view->mask = tb_pack_bytes(packet, plan->mask, view->mask_words * sizeof *plan->mask);
  view->has_allowed = rules->allowed.ids;
  view->allowed_count = view->has_allowed ? (uint32_t)rules->allowed.count : 0;
  view->allowed = pack_rule_list(packet, rules->version, ALLOWED, rules->allowed.ids,
                                 view->allowed_count * sizeof *view->allowed);
  view->banned_count = (uint32_t)rules->banned.count;
  view->banned = pack_rule_list(packet, rules->version, BANNED, rules->banned.items,
                                view->banned_count * sizeof *view->banned);
  view->forbidden_count = (uint32_t)plan->forbidden.count;
  view->forbidden =
      tb_pack_bytes(packet, plan->forbidden.ids, view->forbidden_count * sizeof *view->forbidden);
}

/* ---- The overlay ---- */

static uint32_t count_of(const tb_overlay *overlay) { return overlay ? overlay->count : 0; }

static tb_cuda_entry entry_at(const tb_overlay *overlay, uint32_t index) {
  return (tb_cuda_entry){overlay->tokens[index], overlay->biases[index], overlay->seen[index],
                         overlay->counted[index]};
}

/* Lays one overlay over another; either may be NULL. Only counts if `to` is NULL. */
static uint32_t merge(const tb_overlay *under, const tb_overlay *over, tb_cuda_entry *to) {
  uint32_t count = 0;
  for (uint32_t low = 0, high = 0; low < count_of(under) || high < count_of(over); count++) {
    const bool has_under = low < count_of(under), has_over = high < count_of(over);
    const bool takes_over = has_over && (!has_under || over->tokens[high] <= under->tokens[low]);
    const tb_cuda_entry entry = takes_over ? entry_at(over, high++) : entry_at(under, low);
    low += has_under && under->tokens[low] == entry.token;
    if (to) to[count] = entry;
  }
  return count;
}

/* The base may be an earlier overlay of this version, of another length. */
static void pack_base(tb_packet *packet, const tb_row_plan *plan, tb_cuda_view *view) {
  const uint64_t version = plan->overlay_version;
  const tb_spot_name name = {{version ? version : (uintptr_t)plan->overlay, 0, OVERLAY}};
  bool is_new;
  const tb_spot spot = tb_zone_share(version ? &packet->kept : &packet->plans, name,
                                     plan->overlay->count * sizeof *view->base, &is_new);
  if (is_new && spot.host) merge(plan->overlay, NULL, spot.host);
  view->base = spot.device;
  view->base_count = (uint32_t)(spot.bytes / sizeof *view->base);
}

static void pack_overlay(tb_packet *packet, const tb_row_plan *plan, tb_cuda_view *view) {
  const bool has_base = count_of(plan->overlay);
  if (has_base) pack_base(packet, plan, view);
  const tb_overlay *recent = has_base && plan->overlay_version ? plan->recent : NULL;
  const size_t most = count_of(recent) + count_of(plan->delta);
  const tb_spot changes = tb_zone_take(&packet->plans, most * sizeof *view->changes);
  view->changes = changes.device;
  view->change_count = merge(recent, plan->delta, changes.host);
  view->penalties = plan->rules->penalties;
  if (plan->ids) return;
  view->listed_count = view->change_count + view->base_count;
  view->listed = tb_zone_take(&packet->work, view->listed_count * sizeof *view->listed).device;
}

bool tb_plan_shapes_row(const tb_row_plan *plan) {
  return plan->mask || plan->rules->allowed.ids || plan->rules->banned.count ||
         plan->forbidden.count || count_of(plan->overlay) || count_of(plan->delta);
}

tb_cuda_view tb_pack_shaped_view(tb_packet *packet, const tb_row_plan *plan) {
  tb_cuda_view view = view_as_given(packet, plan, INFINITY);
  if (!tb_plan_shapes_row(plan)) return view;
  pack_forbidden(packet, plan, &view);
  pack_overlay(packet, plan, &view);
  return view;
}
