/* The table says where a setting lies in the struct, and the field of the same name where it lies
 * in the message. A list is a message of its own, present if its pointer is not NULL. */
#include "proto/settings.h"

#include <string.h>

#include "core/base/seeds.h"
#include "core/settings/table.h"
#include "proto/message.h"

static const ProtobufCFieldDescriptor *field_of(const tb_setting *setting) {
  const ProtobufCMessageDescriptor *type = &tombola__v1__settings__descriptor;
  /* Most fields are numbered in the table's order, which saves a search for each. */
  const size_t index = (size_t)(setting - tb_settings);
  if (index < type->n_fields && strcmp(type->fields[index].name, setting->info.name) == 0)
    return &type->fields[index];
  return protobuf_c_message_descriptor_get_field_by_name(type, setting->info.name);
}

static size_t scalar_bytes(tb_setting_type type) {
  if (type == TB_SETTING_FLAG) return sizeof(bool);
  return type == TB_SETTING_NUMBER || type == TB_SETTING_SEED ? 8 : 4;
}

static bool is_set(const tombola_settings *settings, const tb_setting *setting) {
  if (setting->type == TB_SETTING_SEED) return tb_has_seed(settings);
  if (tb_is_list(setting)) return tb_list_in(settings, setting).items;
  return memcmp(tb_setting_in(settings, setting), tb_setting_in(&tb_default_settings, setting),
                scalar_bytes(setting->type)) != 0;
}

/* ---- To the wire --------------------------------------------------------------------------- */

static bool ranges_to_wire(const tombola_ranges *ranges, Tombola__V1__RangeList *list,
                           tb_arena *arena) {
  list->n_items = ranges->count;
  list->items = tb_new_messages(&tombola__v1__range__descriptor, ranges->count, arena);
  for (size_t i = 0; list->items && i < ranges->count; i++) {
    list->items[i]->begin = ranges->items[i].begin;
    list->items[i]->end = ranges->items[i].end;
  }
  return list->items;
}

static bool biases_to_wire(const tombola_biases *biases, Tombola__V1__BiasList *list,
                           tb_arena *arena) {
  list->n_items = biases->count;
  list->items = tb_new_messages(&tombola__v1__bias__descriptor, biases->count, arena);
  for (size_t i = 0; list->items && i < biases->count; i++) {
    list->items[i]->token = biases->items[i].token;
    list->items[i]->bias = biases->items[i].bias;
  }
  return list->items;
}

static bool phrases_to_wire(const tombola_phrases *phrases, Tombola__V1__PhraseList *list,
                            tb_arena *arena) {
  list->n_items = phrases->count;
  list->items = tb_new_messages(&tombola__v1__token_list__descriptor, phrases->count, arena);
  for (size_t i = 0; list->items && i < phrases->count; i++)
    tb_tokens_to_wire(phrases->items[i], list->items[i]);
  return list->items;
}

static bool stages_to_wire(const tombola_stages *stages, Tombola__V1__StageList *list) {
  list->n_items = stages->count;
  list->items = (Tombola__V1__Stage *)stages->items;
  return true;
}

static bool sequence_biases_to_wire(const tombola_sequence_biases *biases,
                                    Tombola__V1__SequenceBiasList *list, tb_arena *arena) {
  list->n_items = biases->count;
  list->items = tb_new_messages(&tombola__v1__sequence_bias__descriptor, biases->count, arena);
  for (size_t i = 0; list->items && i < biases->count; i++) {
    list->items[i]->ids = (int32_t *)biases->items[i].tokens.ids;
    list->items[i]->n_ids = biases->items[i].tokens.count;
    list->items[i]->bias = biases->items[i].bias;
  }
  return list->items;
}

static bool list_to_wire(tb_setting_type type, const void *value, void *list, tb_arena *arena) {
  if (type == TB_SETTING_SEQUENCE_BIASES) return sequence_biases_to_wire(value, list, arena);
  if (type == TB_SETTING_STAGES) return stages_to_wire(value, list);
  if (type == TB_SETTING_RANGES) return ranges_to_wire(value, list, arena);
  if (type == TB_SETTING_BIASES) return biases_to_wire(value, list, arena);
  if (type == TB_SETTING_PHRASES) return phrases_to_wire(value, list, arena);
  tb_tokens_to_wire(*(const tombola_tokens *)value, list);
  return true;
}

Tombola__V1__Settings *tb_settings_to_wire(const tombola_settings *settings, tb_arena *arena) {
  char *message = tb_new_message(&tombola__v1__settings__descriptor, arena);
  for (size_t i = 0; message && i < tb_setting_count; i++) {
    const tb_setting *setting = &tb_settings[i];
    if (!is_set(settings, setting)) continue;
    const ProtobufCFieldDescriptor *field = field_of(setting);
    const void *value = tb_setting_in(settings, setting);
    if (!tb_is_list(setting)) {
      /* A flag fills the low byte of protobuf-c's wider one, which starts as 0. */
      memcpy(message + field->offset, value, scalar_bytes(setting->type));
      memcpy(message + field->quantifier_offset, &field->id, sizeof field->id);
    } else {
      void *list = tb_new_message(field->descriptor, arena);
      if (!list || !list_to_wire(setting->type, value, list, arena)) return NULL;
      memcpy(message + field->offset, (const void *)&list, sizeof list);
    }
  }
  return (Tombola__V1__Settings *)message;
}

/* ---- From the wire ------------------------------------------------------------------------- */

/* The pointer is never NULL, so that an empty allow-list stays a list. */
static tombola_tokens tokens_from_wire(const Tombola__V1__TokenList *list) {
  static const int32_t none[1];
  return (tombola_tokens){list->n_ids ? list->ids : none, list->n_ids};
}

tombola_tokens *tb_token_lists_from_wire(Tombola__V1__TokenList *const *lists, size_t count,
                                         tb_arena *arena) {
  tombola_tokens *items = TB_ARENA_NEW(arena, tombola_tokens, count);
  for (size_t i = 0; items && i < count; i++) items[i] = tokens_from_wire(lists[i]);
  return items;
}

static bool ranges_from_wire(const Tombola__V1__RangeList *list, tombola_ranges *ranges,
                             tb_arena *arena) {
  tombola_range *items = TB_ARENA_NEW(arena, tombola_range, list->n_items);
  for (size_t i = 0; items && i < list->n_items; i++)
    items[i] = (tombola_range){list->items[i]->begin, list->items[i]->end};
  *ranges = (tombola_ranges){items, list->n_items};
  return items;
}

static bool biases_from_wire(const Tombola__V1__BiasList *list, tombola_biases *biases,
                             tb_arena *arena) {
  tombola_bias *items = TB_ARENA_NEW(arena, tombola_bias, list->n_items);
  for (size_t i = 0; items && i < list->n_items; i++)
    items[i] = (tombola_bias){list->items[i]->token, list->items[i]->bias};
  *biases = (tombola_biases){items, list->n_items};
  return items;
}

static bool phrases_from_wire(const Tombola__V1__PhraseList *list, tombola_phrases *phrases,
                              tb_arena *arena) {
  phrases->items = tb_token_lists_from_wire(list->items, list->n_items, arena);
  phrases->count = list->n_items;
  return phrases->items;
}

static bool stages_from_wire(const Tombola__V1__StageList *list, tombola_stages *stages) {
  static const tombola_stage none[1];
  *stages =
      (tombola_stages){list->n_items ? (const tombola_stage *)list->items : none, list->n_items};
  return true;
}

static bool sequence_biases_from_wire(const Tombola__V1__SequenceBiasList *list,
                                      tombola_sequence_biases *biases, tb_arena *arena) {
  tombola_sequence_bias *items = TB_ARENA_NEW(arena, tombola_sequence_bias, list->n_items);
  for (size_t i = 0; items && i < list->n_items; i++) {
    const Tombola__V1__SequenceBias *sent = list->items[i];
    items[i] = (tombola_sequence_bias){{sent->ids, sent->n_ids}, sent->bias};
  }
  *biases = (tombola_sequence_biases){items, list->n_items};
  return items;
}

static bool list_from_wire(tb_setting_type type, const void *list, void *value, tb_arena *arena) {
  if (type == TB_SETTING_SEQUENCE_BIASES) return sequence_biases_from_wire(list, value, arena);
  if (type == TB_SETTING_STAGES) return stages_from_wire(list, value);
  if (type == TB_SETTING_RANGES) return ranges_from_wire(list, value, arena);
  if (type == TB_SETTING_BIASES) return biases_from_wire(list, value, arena);
  if (type == TB_SETTING_PHRASES) return phrases_from_wire(list, value, arena);
  *(tombola_tokens *)value = tokens_from_wire(list);
  return true;
}

tombola_settings *tb_settings_from_wire(const Tombola__V1__Settings *message, tb_arena *arena) {
  tombola_settings *settings = TB_ARENA_NEW(arena, tombola_settings, 1);
  if (!settings) return NULL;
  *settings = tb_default_settings;
  for (size_t i = 0; i < tb_setting_count; i++) {
    const tb_setting *setting = &tb_settings[i];
    const ProtobufCFieldDescriptor *field = field_of(setting);
    const void *sent = (const char *)message + field->offset;
    const void *member = (const char *)message + field->quantifier_offset;
    void *value = (char *)settings + setting->offset;
    if (tb_is_list(setting)) {
      const void *list = *(const void *const *)sent;
      if (list && !list_from_wire(setting->type, list, value, arena)) return NULL;
    } else if (*(const uint32_t *)member == field->id) {
      memcpy(value, sent, scalar_bytes(setting->type));
      if (setting->type == TB_SETTING_SEED) settings->seed_is_literal = true;
    }
  }
  return settings;
}
