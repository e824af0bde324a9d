/* The .proto files agree with the settings table and with the C enums. */
#include <ctype.h>

#include "core/settings/chain.h"
#include "core/settings/table.h"
#include "proto/request.h"
#include "proto/settings.h"
#include "tests/proto/wire.h"
#include "tombola/v1/service.pb-c.h"

static const struct {
  ProtobufCType type;
  const void *list;
  const char *example;
} expected[] = {
    [TB_SETTING_NUMBER] = {PROTOBUF_C_TYPE_DOUBLE, NULL, "0.3"},
    [TB_SETTING_INTEGER] = {PROTOBUF_C_TYPE_INT32, NULL, "7"},
    [TB_SETTING_FLAG] = {PROTOBUF_C_TYPE_BOOL, NULL, "true"},
    [TB_SETTING_CHOICE] = {PROTOBUF_C_TYPE_ENUM, NULL, NULL},
    [TB_SETTING_SEED] = {PROTOBUF_C_TYPE_UINT64, NULL, "18446744073709551615"},
    [TB_SETTING_TOKENS] = {PROTOBUF_C_TYPE_MESSAGE, &tombola__v1__token_list__descriptor, "3,1,9"},
    [TB_SETTING_STAGES] = {PROTOBUF_C_TYPE_MESSAGE, &tombola__v1__stage_list__descriptor,
                           "top_p,xtc"},
    [TB_SETTING_RANGES] = {PROTOBUF_C_TYPE_MESSAGE, &tombola__v1__range_list__descriptor,
                           "0:2,5:9"},
    [TB_SETTING_BIASES] = {PROTOBUF_C_TYPE_MESSAGE, &tombola__v1__bias_list__descriptor,
                           "0:1.5,4:-inf"},
    [TB_SETTING_PHRASES] = {PROTOBUF_C_TYPE_MESSAGE, &tombola__v1__phrase_list__descriptor,
                            "1,2;3"},
    [TB_SETTING_SEQUENCE_BIASES] = {PROTOBUF_C_TYPE_MESSAGE,
                                    &tombola__v1__sequence_bias_list__descriptor, "1,2:0.5;3:-inf"},
};

static void assert_value_named(const ProtobufCEnumDescriptor *type, int number, const char *word,
                               size_t length) {
  const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
  assert_non_null(value);
  assert_true(strlen(value->name) > length);
  const char *ending = value->name + strlen(value->name) - length;
  for (size_t i = 0; i < length; i++) assert_int_equal(ending[i], toupper(word[i]));
}

static void assert_choices(const ProtobufCEnumDescriptor *type, const char *syntax) {
  int number = 0;
  for (const char *word = syntax; *word; word += *word == '|') {
    const size_t length = strcspn(word, "|");
    assert_value_named(type, number++, word, length);
    word += length;
  }
  assert_int_equal(type->n_values, number);
}

static void every_setting_has_a_field_of_its_name_and_type_with_presence(void **state) {
  (void)state;
  const ProtobufCMessageDescriptor *type = &tombola__v1__settings__descriptor;
  assert_int_equal(type->n_fields, tb_setting_count);
  assert_true(type->n_fields <= TB_MAX_FIELDS); /* no other message comes near it */
  for (const tb_setting *each = tb_settings; each < tb_settings + tb_setting_count; each++) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, each->info.name);
    assert_non_null(field);
    assert_int_equal(field->type, expected[each->type].type);
    assert_int_not_equal(field->label, PROTOBUF_C_LABEL_REPEATED);
    assert_int_equal(!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF), tb_is_list(each));
    if (tb_is_list(each)) assert_ptr_equal(field->descriptor, expected[each->type].list);
    if (each->type == TB_SETTING_CHOICE) assert_choices(field->descriptor, each->info.syntax);
    for (const ProtobufCFieldDescriptor *other = type->fields; other < field; other++)
      assert_true(tb_is_list(each) || other->quantifier_offset != field->quantifier_offset);
  }
}

static void enums_are_numbered_as_in_c(void **state) {
  (void)state;
  int count = 0;
  for (const char *name; strcmp(name = tombola_status_name(count), "unknown") != 0; count++)
    assert_value_named(&tombola__v1__status__descriptor, count, name, strlen(name));
  assert_int_equal(tombola__v1__status__descriptor.n_values, count);
  count = 0;
  for (const char *name; strcmp(name = tombola_finish_name(count), "unknown") != 0; count++)
    assert_value_named(&tombola__v1__finish__descriptor, count, name, strlen(name));
  assert_int_equal(tombola__v1__finish__descriptor.n_values, count);
  assert_choices(&tombola__v1__stage__descriptor, TB_STAGE_WORDS);
#define SAME(prefix, name) \
  assert_int_equal(TOMBOLA__V1__##prefix##__##prefix##_##name, TOMBOLA_##name)
  SAME(DTYPE, F32);
  SAME(DTYPE, F16);
  SAME(DTYPE, BF16);
  SAME(ROW_KIND, DRAW);
  SAME(ROW_KIND, PEEK);
  SAME(ROW_KIND, SCORE);
  SAME(ROW_KIND, SCORE_ALL);
  SAME(CHANGE_KIND, ADD);
  SAME(CHANGE_KIND, UPDATE);
  SAME(CHANGE_KIND, APPEND);
  SAME(CHANGE_KIND, TRUNCATE);
  SAME(CHANGE_KIND, FORK);
  SAME(CHANGE_KIND, DROP);
}

static void bulk_fields_have_the_numbers_that_the_code_uses(void **state) {
  (void)state;
  const ProtobufCMessageDescriptor *sample = &tombola__v1__sample_request__descriptor;
  const ProtobufCMessageDescriptor *decode = &tombola__v1__decode_request__descriptor;
  assert_string_equal(protobuf_c_message_descriptor_get_field(sample, TB_SAMPLE_LOGITS_FIELD)->name,
                      "logits_bytes");
  assert_string_equal(protobuf_c_message_descriptor_get_field(decode, TB_DECODE_LOGITS_FIELD)->name,
                      "logits");
  assert_string_equal(protobuf_c_message_descriptor_get_field(decode, TB_DECODE_MASKS_FIELD)->name,
                      "masks");
}

static const tombola_settings *over_the_wire(const tombola_settings *settings, tb_arena *arena) {
  grpc_byte_buffer *buffer = tb_packed(tb_settings_to_wire(settings, arena));
  ProtobufCMessage *message;
  assert_int_equal(
      tb_unpack(&tombola__v1__settings__descriptor, buffer, NULL, arena, &message, NULL), 0);
  grpc_byte_buffer_destroy(buffer);
  return tb_settings_from_wire((Tombola__V1__Settings *)message, arena);
}

static void assert_same_list(const tb_setting *which, tb_list got, tb_list sent) {
  assert_int_equal(got.count, sent.count);
  assert_int_equal(!got.items, !sent.items);
  if (!sent.items || !got.items || !sent.count) return;
  if (!tb_has_phrases(which)) {
    assert_memory_equal(got.items, sent.items, sent.count * tb_list_item_size(which));
    return;
  }
  for (size_t i = 0; i < sent.count; i++) {
    const tombola_tokens *left = tb_phrase_at(which, got.items, i);
    const tombola_tokens *right = tb_phrase_at(which, sent.items, i);
    assert_int_equal(left->count, right->count);
    assert_memory_equal(left->ids, right->ids, right->count * sizeof(int32_t));
    if (which->type == TB_SETTING_SEQUENCE_BIASES)
      assert_memory_equal(&((const tombola_sequence_bias *)left)->bias,
                          &((const tombola_sequence_bias *)right)->bias, sizeof(float));
  }
}

static void assert_survives(const tombola_settings *sent) {
  tb_arena arena = {0};
  const tombola_settings *got = over_the_wire(sent, &arena);
  for (const tb_setting *each = tb_settings; each < tb_settings + tb_setting_count; each++) {
    const bool wide = each->type == TB_SETTING_NUMBER || each->type == TB_SETTING_SEED;
    const size_t bytes = each->type == TB_SETTING_FLAG ? 1 : 4 + 4 * wide;
    if (tb_is_list(each))
      assert_same_list(each, tb_list_in(got, each), tb_list_in(sent, each));
    else
      assert_memory_equal(tb_setting_in(got, each), tb_setting_in(sent, each), bytes);
  }
  assert_int_equal(tb_has_seed(got), tb_has_seed(sent));
  tb_arena_free(&arena);
}

static void each_setting_survives_the_wire_and_leaves_the_others_alone(void **state) {
  (void)state;
  for (const tb_setting *each = tb_settings; each < tb_settings + tb_setting_count; each++) {
    tombola_settings settings = tombola_default_settings();
    const char *text = expected[each->type].example;
    if (each->type == TB_SETTING_NUMBER && each->lowest > 0.3) text = "1.3";
    if (each->type == TB_SETTING_FLAG && *(const bool *)tb_setting_in(&settings, each))
      text = "false";
    if (!text) text = strrchr(each->info.syntax, '|') + 1;
    assert_int_equal(tombola_settings_set(&settings, each->info.name, text, NULL), TOMBOLA_OK);
    assert_survives(&settings);
    tombola_settings_free(&settings);
  }
}

static void zero_and_empty_are_not_taken_for_the_default(void **state) {
  (void)state;
  tombola_settings zeros = {.size = sizeof zeros, .allowed_tokens = {(int32_t[]){0}, 0}};
  assert_survives(&zeros);
}

static void the_defaults_take_no_bytes(void **state) {
  (void)state;
  tb_arena arena = {0};
  assert_int_equal(
      tombola__v1__settings__get_packed_size(tb_settings_to_wire(&tb_default_settings, &arena)), 0);
  tb_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_setting_has_a_field_of_its_name_and_type_with_presence),
      cmocka_unit_test(enums_are_numbered_as_in_c),
      cmocka_unit_test(bulk_fields_have_the_numbers_that_the_code_uses),
      cmocka_unit_test(each_setting_survives_the_wire_and_leaves_the_others_alone),
      cmocka_unit_test(zero_and_empty_are_not_taken_for_the_default),
      cmocka_unit_test(the_defaults_take_no_bytes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
