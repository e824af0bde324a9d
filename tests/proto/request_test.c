/* What a request holds, and which requests are refused, with which cause. */
#include "proto/request.h"

#include <stdlib.h>

#include "proto/response.h"
#include "tests/proto/wire.h"
#include "tombola/v1/service.pb-c.h"

static tb_arena arena;
static uint8_t zeros[64];

static int free_arena(void **state) {
  (void)state;
  tb_arena_free(&arena);
  return 0;
}

static void assert_refused(grpc_byte_buffer *buffer, tombola_status status, const char *cause) {
  tb_request request;
  tombola_error error;
  assert_int_equal(tb_unpack_decode_request(buffer, &arena, &request, &error), status);
  tb_assert_contains(error.message, cause);
  grpc_byte_buffer_destroy(buffer);
}

#define BYTES(text) tb_slice_up((tb_wire_bytes){(uint8_t *)(text), sizeof(text) - 1}, 3)
#define REQUEST(...)                       \
  tb_packed(&(Tombola__V1__DecodeRequest){ \
      {.descriptor = &tombola__v1__decode_request__descriptor}, __VA_ARGS__})
#define INVALID(buffer, cause) assert_refused(buffer, TOMBOLA_INVALID_ARGUMENT, cause)

static void broken_bytes_are_refused(void **state) {
  (void)state;
  INVALID(BYTES("\x10\x04\x1a\x10\x01\x02"), "the field at byte 2 of 6 is broken or cut short");
  INVALID(BYTES("\x10\xff"), "byte 0 of 2");
  INVALID(BYTES("\x1a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "cut short");
  INVALID(BYTES("\x13"), "broken");
  INVALID(BYTES("\x18\x01"), "does not match its type");
  INVALID(BYTES("\x0a\x01\x08"), "does not match its type");
  INVALID(BYTES("\x1a\0\x1a\0\x1a\0\x1a\0\x1a\0"), "repeated");
}

static void impossible_shapes_are_refused_by_name(void **state) {
  (void)state;
  INVALID(REQUEST(.vocab_size = 3, .logits = {16, zeros}), "16 bytes of logits are not whole rows");
  INVALID(REQUEST(.logits = {16, zeros}), "vocab_size 0");
  INVALID(BYTES("\x20\x07"), "dtype 7");
  INVALID(REQUEST(.masks = {8, zeros}), "mask_count 0");
  INVALID(REQUEST(.masks = {12, zeros}, .mask_count = 2), "12 bytes of masks");
  INVALID(REQUEST(.vocab_size = 2, .logits = {16, zeros}, .n_positions = 1,
                  .positions = (int64_t[]){0}),
          "positions has 1 entries for 2 rows");
  Tombola__V1__SparseRow row = TOMBOLA__V1__SPARSE_ROW__INIT, *rows = &row;
  row.n_ids = 1;
  row.ids = (int32_t[]){0};
  INVALID(REQUEST(.n_sparse_rows = 1, .sparse_rows = &rows), "sparse row 0 has 1 ids and 0 logits");
  /* draft_probabilities { ids: 0 } */
  INVALID(BYTES("\xb2\x01\x05\x0d\0\0\0\0"), "draft_probabilities 0 has 1 ids and 0 probabilities");
  /* row_count: 1, drafts { parents: 0 } */
  INVALID(BYTES("\x40\x01\x92\x01\x02\x10\0"), "row 0 has 0 draft tokens and 1 parents");
}

static void unknown_fields_are_refused_at_any_depth(void **state) {
  (void)state;
  assert_refused(BYTES("\xa0\x06\x01"), TOMBOLA_UNSUPPORTED,
                 "field 100 of tombola.v1.DecodeRequest");
  /* changes { state { settings { 100: 1 } } } */
  assert_refused(BYTES("\x0a\x07\x1a\x05\x0a\x03\xa0\x06\x01"), TOMBOLA_UNSUPPORTED,
                 "field 100 of tombola.v1.Settings");
}

static void a_small_request_cannot_unpack_to_a_huge_one(void **state) {
  (void)state;
  /* A million empty changes, each with an empty state and settings. */
  enum { TIMES = 1000000 };
  static const uint8_t change[] = {0x0a, 4, 0x1a, 2, 0x0a, 0};
  static uint8_t bytes[TIMES * sizeof change];
  for (size_t i = 0; i < TIMES; i++) memcpy(bytes + i * sizeof change, change, sizeof change);
  assert_refused(tb_slice_up((tb_wire_bytes){bytes, sizeof bytes}, 1 << 20), TOMBOLA_LIMIT_EXCEEDED,
                 "unpacks to over the limit");
}

static void what_protobuf_c_would_misread_is_refused(void **state) {
  (void)state;
  /* changes { state { sample_index: 3 } state { prompt: 1 } } */
  INVALID(BYTES("\x0a\x09\x1a\x02\x20\x03\x1a\x03\x12\x01\x01"),
          "`state` of a Change is sent in several parts");
  /* states { settings { top_k: 3 } settings {} } */
  INVALID(BYTES("\x7a\x06\x0a\x02\x70\x03\x0a\x00"), "`settings` of a State");
  /* states { trie: "x\0y" } */
  INVALID(BYTES("\x7a\x05\x2a\x03x\0y"), "`trie` of a State holds a zero byte");
}

static void a_sample_of_bytes_needs_a_vocab_size_that_fits(void **state) {
  (void)state;
  const char *const causes[] = {"needs vocab_size", "not whole rows"};
  for (uint32_t i = 0; i < TB_COUNT(causes); i++) {
    Tombola__V1__SampleRequest sent = TOMBOLA__V1__SAMPLE_REQUEST__INIT;
    sent.logits_bytes = (ProtobufCBinaryData){8 * sizeof(uint16_t), zeros};
    sent.vocab_size = 8 * i;
    grpc_byte_buffer *buffer = tb_packed(&sent);
    tb_request request;
    tombola_error error;
    tb_assert_refused(tb_unpack_sample_request(buffer, &arena, &request, &error),
                      TOMBOLA_INVALID_ARGUMENT, &error, causes[i]);
    grpc_byte_buffer_destroy(buffer);
  }
}

static void long_rows_are_lent_without_their_padding(void **state) {
  (void)state;
  enum { VOCAB = 2000, STRIDE = 3000, ROWS = 3 };
  float *logits = calloc((ROWS - 1) * STRIDE + VOCAB, sizeof *logits);
  const tombola_step step = {sizeof step, .vocab_size = VOCAB, .row_count = ROWS,
                             .logits = {logits, TOMBOLA_F32, ROWS, STRIDE, TOMBOLA_HOST}};
  tb_loans loans = 0;
  grpc_byte_buffer *buffer;
  assert_int_equal(tb_pack_step(&(tb_envelope){.step = &step}, &(tb_seed_source){0}, &arena, &loans,
                                &buffer, NULL),
                   0);
  assert_int_equal(loans, ROWS);
  tb_request request;
  assert_int_equal(tb_unpack_decode_request(buffer, &arena, &request, NULL), 0);
  assert_int_equal(request.logits.count, ROWS);
  assert_int_equal(tb_pieces_bytes(&request.logits), sizeof *logits * ROWS * VOCAB);
  for (size_t i = 0; i < ROWS; i++)
    assert_ptr_equal(request.logits.items[i].data, logits + i * STRIDE);
  grpc_byte_buffer_destroy(buffer);
  assert_int_equal(loans, 0);
  free(logits);
}

static void a_step_over_the_message_limit_is_refused_unread(void **state) {
  (void)state;
  const tombola_step step = {sizeof step, .vocab_size = 1 << 20, .row_count = 256,
                             .logits = {.data = zeros, .rows = 256}};
  tb_loans loans = 0;
  grpc_byte_buffer *buffer;
  tombola_error error;
  assert_int_equal(tb_pack_step(&(tb_envelope){.step = &step}, &(tb_seed_source){0}, &arena, &loans,
                                &buffer, &error),
                   TOMBOLA_LIMIT_EXCEEDED);
  tb_assert_contains(error.message, "1073741824");
  assert_int_equal(loans, 0);
}

static void the_sender_seeds_what_is_new_and_unseeded(void **state) {
  (void)state;
  tombola_settings seeded = tombola_default_settings();
  seeded.seed = 0;
  const tombola_change changes[] = {
      {.kind = TOMBOLA_ADD}, {.kind = TOMBOLA_ADD}, {.kind = TOMBOLA_UPDATE}};
  const tombola_state states[] = {{0}, {.settings = &seeded}, {0}};
  const tombola_step step = {sizeof step,
                             .changes = changes,
                             .change_count = 3,
                             .vocab_size = 1,
                             .logits = {.data = zeros, .rows = 3},
                             .row_count = 3,
                             .states = states,
                             .state_count = 3};
  tb_loans loans = 0;
  grpc_byte_buffer *buffer;
  assert_int_equal(tb_pack_step(&(tb_envelope){.step = &step}, &(tb_seed_source){0}, &arena, &loans,
                                &buffer, NULL),
                   0);
  tb_request got;
  assert_int_equal(tb_unpack_decode_request(buffer, &arena, &got, NULL), 0);
  const tombola_settings *first = got.step.changes[0].state.settings;
  const tombola_settings *second = got.step.changes[1].state.settings;
  assert_true(tb_has_seed(first) && tb_has_seed(second) && first->seed != second->seed);
  assert_false(tb_has_seed(got.step.changes[2].state.settings));
  assert_int_equal(got.step.seeds[1], 0);
  assert_int_not_equal(got.step.seeds[0], got.step.seeds[2]);
  grpc_byte_buffer_destroy(buffer);
}

static void what_states_share_is_sent_and_held_once(void **state) {
  (void)state;
  enum { ROWS = 20, LENGTH = 10000 };
  static const int32_t ids[LENGTH];
  tombola_settings settings[ROWS];
  tombola_state states[ROWS];
  for (int32_t i = 0; i < ROWS; i++) {
    settings[i] = tombola_default_settings();
    settings[i].top_k = i;
    settings[i].banned_tokens = (tombola_tokens){ids, LENGTH};
    states[i] = (tombola_state){&settings[i], .prompt = {ids, LENGTH}, .trie = "shop"};
  }
  const tombola_step step = {sizeof step, .vocab_size = 1, .row_count = ROWS, .states = states,
                             .state_count = ROWS};
  const tb_envelope envelope = {.step = &step, .omits_endings = true};
  tb_loans loans = 0;
  grpc_byte_buffer *buffer;
  tb_assert_ok(tb_pack_step(&envelope, &(tb_seed_source){0}, &arena, &loans, &buffer, NULL));
  assert_true(grpc_byte_buffer_length(buffer) < (size_t)3 * LENGTH);
  tb_request got;
  tb_assert_ok(tb_unpack_decode_request(buffer, &arena, &got, NULL));
  const tombola_state *last = &got.step.states[ROWS - 1];
  assert_true(tb_same_history(last, got.step.states) && tb_same_lists(last, got.step.states));
  assert_true(last->prompt.count == LENGTH && last->settings->banned_tokens.count == LENGTH);
  assert_true(last->settings->top_k == ROWS - 1 && got.envelope.omits_endings);
  grpc_byte_buffer_destroy(buffer);

  /* states { same_history: true }, and then states {} states { prompt: 1 same_history: true } */
  INVALID(BYTES("\x7a\x02\x38\x01"), "after the first");
  INVALID(BYTES("\x7a\x00\x7a\x05\x12\x01\x01\x38\x01"), "leave that out");
}

static void a_status_from_a_later_server_is_a_failure_with_its_message(void **state) {
  (void)state;
  /* failure { status: 99, message: "new" } */
  grpc_byte_buffer *reply = BYTES("\x0a\x07\x08\x63\x12\x03new");
  const tombola_step step = TOMBOLA_STEP_INIT;
  tb_outcome outcome;
  tombola_status refusal;
  tombola_error error;
  tb_assert_ok(tb_unpack_decode_response(reply, &(tb_envelope){.step = &step}, &arena, &outcome,
                                         &refusal, &error));
  tb_assert_status(refusal, TOMBOLA_UNSUPPORTED);
  assert_string_equal(error.message, "new");
  grpc_byte_buffer_destroy(reply);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(broken_bytes_are_refused),
      cmocka_unit_test(impossible_shapes_are_refused_by_name),
      cmocka_unit_test(unknown_fields_are_refused_at_any_depth),
      cmocka_unit_test(a_small_request_cannot_unpack_to_a_huge_one),
      cmocka_unit_test(what_protobuf_c_would_misread_is_refused),
      cmocka_unit_test(a_sample_of_bytes_needs_a_vocab_size_that_fits),
      cmocka_unit_test(long_rows_are_lent_without_their_padding),
      cmocka_unit_test(a_step_over_the_message_limit_is_refused_unread),
      cmocka_unit_test(the_sender_seeds_what_is_new_and_unseeded),
      cmocka_unit_test(what_states_share_is_sent_and_held_once),
      cmocka_unit_test(a_status_from_a_later_server_is_a_failure_with_its_message),
  };
  return cmocka_run_group_tests(tests, NULL, free_arena);
}
