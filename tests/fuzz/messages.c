/* What a server reads of a client, and a client of a server. */
#include <fcntl.h>
#include <stdlib.h>

#include "core/base/memory.h"
#include "core/trie/registry.h"
#include "proto/request.h"
#include "proto/response.h"
#include "proto/tombola/v1/service.pb-c.h"
#include "tests/fuzz/targets.h"
#include "tests/proto/scenario.h"
#include "tests/proto/wire.h"
#include "tests/server/in_process.h"

enum { VOCAB = 70, HEAD = 3 };
enum {
  DECODE,
  SAMPLE,
  PUT_TRIE,
  LIST_TRIES,
  DROP_TRIE,
  TRANSITION,
  HEALTH,
  REFLECT,
  SIDE,
  METHODS
};

static const char *const paths[SIDE] = {
    TB_DECODE_METHOD,
    TB_SAMPLE_METHOD,
    TB_PUT_TRIE_METHOD,
    TB_LIST_TRIES_METHOD,
    TB_DROP_TRIE_METHOD,
    TB_TRANSITION_METHOD,
    "/grpc.health.v1.Health/Check",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"};

/* Its limits are low, so that inputs reach them and none takes long. */
static tb_server *the_server(void) {
  static const char *const options[] = {"--threads=1",
                                        "--max-memory=64MiB",
                                        "--max-trie-memory=1MiB",
                                        "--max-sequences=40",
                                        "--max-history=1000",
                                        "--max-stream-memory=1MiB",
                                        "--max-step-logits=1000000",
                                        "--max-regions=4",
                                        "--max-region-memory=32KiB",
                                        NULL};
  static tb_server *server;
  if (!server) server = tb_start_in_process_server(options);
  return server;
}

/* ---- Requests ------------------------------------------------------------------------------ */

static bool ask(tb_in_process_call *call, int method, grpc_byte_buffer *request) {
  grpc_byte_buffer *reply;
  const tombola_status status = tb_in_process_ask(call, paths[method], request, &reply);
  TB_REQUIRE(status || reply || (method == PUT_TRIE && request) || call->stream.announces);
  if (reply) tb_in_process_connect(call, reply);
  grpc_byte_buffer_destroy(reply);
  if (method == PUT_TRIE && (status || !request)) {
    tb_upload_free(call->stream.upload);
    call->stream.upload = NULL;
  }
  return !status;
}

/* `variant` picks the file that goes with the packet: none, one that could shrink, or a size. */
static bool ask_side(const tb_in_process_call *call, tb_wire_bytes packet, size_t variant) {
  uint64_t region;
  return !tb_in_process_ask_side(call, packet.data, packet.count, variant * variant * 41,
                                 variant == 1 ? 0 : F_SEAL_SHRINK, &region);
}

/* Each message is a byte for its method and the size of its slices or its file, two for its length,
 * and then itself. An empty one ends an upload. */
static bool run_requests(const uint8_t *data, size_t size) {
  tb_service *service = tb_server_service(the_server());
  const size_t in_use = tb_memory_in_use();
  tb_registry_destroy(service->registry);
  TB_REQUIRE(!tb_registry_create(service->options.limits.trie_bytes, &service->registry, NULL));
  service->last_region_id = 0;
  tb_in_process_call call;
  tb_in_process_open(&call, the_server());
  bool accepted = true;
  for (size_t at = 0, length; at + HEAD <= size; at += HEAD + length) {
    const int method = data[at] % METHODS;
    length = data[at + 1] | data[at + 2] << 8;
    if (length > size - at - HEAD) length = size - at - HEAD;
    const tb_wire_bytes message = {(uint8_t *)data + at + HEAD, length};
    const bool ends = method == PUT_TRIE && !length;
    const size_t variant = data[at] / METHODS;
    accepted &= method == SIDE
                    ? ask_side(&call, message, variant)
                    : ask(&call, method, ends ? NULL : tb_slice_up(message, 1 + variant * 29));
  }
  for (int status = 0; status < TB_STATUSES; status++)
    accepted &= !call.workspace.metrics.errors[TB_SCOPE_STEP][status];
  tb_in_process_close(&call);
  TB_REQUIRE(tb_memory_in_use() == in_use && !service->metrics.plain[TB_METRIC_REGIONS] &&
             !service->metrics.plain[TB_METRIC_REGION_BYTES]);
  return accepted;
}

static uint8_t script[TB_LARGEST_INPUT];
static size_t script_bytes;

static void add_bytes(int method, const void *data, size_t size) {
  TB_REQUIRE(script_bytes + HEAD + size <= sizeof script);
  const uint8_t head[HEAD] = {(uint8_t)(method + 9 * METHODS), (uint8_t)size, (uint8_t)(size >> 8)};
  memcpy(mempcpy(script + script_bytes, head, HEAD), data, size);
  script_bytes += HEAD + size;
}

static void add(int method, grpc_byte_buffer *request) {
  const tb_wire_bytes bytes = tb_flatten(request);
  add_bytes(method, bytes.data, bytes.count);
  free(bytes.data);
}

static void give_script(tb_take_example *take) {
  take(script, script_bytes);
  script_bytes = 0;
}

static void add_upload(const void *file, size_t size) {
  Tombola__V1__PutTrieRequest put = TOMBOLA__V1__PUT_TRIE_REQUEST__INIT;
  put.name = "t";
  put.chunk = (ProtobufCBinaryData){size, (uint8_t *)file};
  add(PUT_TRIE, tb_packed(&put));
  add_bytes(PUT_TRIE, "", 0);
}

/* A search and a sequence, both under the trie, to their ends. */
static void add_trie_steps(void) {
  static const float logits[4][VOCAB];
  tombola_settings search = tombola_default_settings(), plain = search;
  search.beam_width = 3;
  search.seed = plain.seed = 1;
  const tombola_change adds[] = {
      {TOMBOLA_ADD, 1, .state = {&search, .trie = "t", .excluded = {(const char *[]){"7"}, 1}}},
      {TOMBOLA_ADD, 2, .state = {&plain, .trie = "t"}}};
  tombola_step step = {sizeof step,
                       adds,
                       2,
                       VOCAB,
                       .logits = {.data = logits, .rows = 4},
                       .row_count = 2,
                       .sequences = (uint64_t[]){1, 2},
                       .logits_counts = (uint32_t[]){3, 1},
                       .kinds = (tombola_row_kind[]){TOMBOLA_BEAM, TOMBOLA_DRAW}};
  for (int i = 0; i < 3; i++, step.change_count = 0) add(DECODE, tb_request_of(&step));
}

#define ADD_TEXT(method, text) add_bytes(method, text, sizeof(text) - 1)

/* Logits, draft logits and masks in two regions, one of which is then released. */
static void add_region_steps(void) {
  tombola_settings settings = tombola_default_settings();
  settings.seed = 1;
  settings.rule = TOMBOLA_RULE_BLOCK;
  const tombola_step step = {sizeof step,
                             .vocab_size = VOCAB,
                             .logits = {.rows = 2, .stride = VOCAB + 2},
                             .draft_logits = {.dtype = TOMBOLA_BF16, .rows = 1},
                             .masks = {.rows = 1, .words = 3},
                             .row_count = 1,
                             .mask_rows = (int32_t[]){-1},
                             .kinds = (tombola_row_kind[]){TOMBOLA_VERIFY},
                             .drafts = &(tombola_drafts){TB_TOKENS(5), .has_q = true},
                             .states = &(tombola_state){.settings = &settings},
                             .state_count = 1};
  add(DECODE, tb_open_regions_request());
  ADD_TEXT(SIDE, TB_SHARE_PACKET);
  ADD_TEXT(SIDE, TB_SHARE_PACKET);
  add(DECODE, tb_pack_announcement(99));
  for (uint64_t other = 2; other; other--) {
    const tb_placement placement = {.places = {[TB_LOGITS] = {1, 2700},
                                               [TB_MASKS] = {other, 8},
                                               [TB_DRAFT_LOGITS] = {other, 0}}};
    add(DECODE, tb_placed_request_of(&step, &placement));
    if (other == 2) ADD_TEXT(SIDE, "\50\2");
  }
}

static void give_requests(tb_take_example *take) {
  for (uint64_t seed = 0; seed < 60; seed++) {
    add(DECODE, tb_scenario_request(seed, VOCAB));
    if (seed % 3 == 2) give_script(take);
  }
  add_region_steps();
  give_script(take);
  tb_give_trie(add_upload);
  add_trie_steps();
  ADD_TEXT(TRANSITION, "\12\1t\22\1\0\32\4\10\2\20\100"); /* node 0, padded to 2, masks of 64 */
  ADD_TEXT(LIST_TRIES, "");
  ADD_TEXT(DROP_TRIE, "\12\1t");
  give_script(take);
  ADD_TEXT(SAMPLE, "\12\10\0\0\0\0\0\0\0\100\72\1\1"); /* the logits 0 and 2, and a prompt */
  ADD_TEXT(HEALTH, "\12\31" TB_SERVICE);
  ADD_TEXT(REFLECT, "\42\31" TB_SERVICE);
  ADD_TEXT(REFLECT, "\72\0");
  give_script(take);
}

const tb_fuzz_target tb_fuzz_requests = {"requests", run_requests, give_requests};

/* ---- Replies ------------------------------------------------------------------------------- */

static void read_outcome(const tombola_step *step, const tb_outcome *outcome) {
  volatile double sum = 0;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome->rows[i];
    for (size_t j = 0; !row->status && j < tb_row_score_count(step, i); j++) sum += row->scores[j];
    for (uint32_t j = 0; j < tb_slot_count(row); j++) {
      const tb_slot slot = tb_slot_at(row, j);
      for (uint32_t k = 0; k < slot.top_count; k++)
        sum += (double)slot.top_tokens[k] + slot.top_logprobs[k];
    }
  }
  (void)sum;
}

/* The first byte picks the step, and the rest is its reply. */
static bool run_reply(const uint8_t *data, size_t size) {
  if (!size) return false;
  tb_arena arena = {0};
  const tombola_step step = tb_scenario_step(*data, VOCAB, &arena);
  grpc_byte_buffer *reply = tb_slice_up((tb_wire_bytes){(uint8_t *)data + 1, size - 1}, 50);
  tb_outcome outcome;
  tombola_status refusal;
  tombola_error error;
  const bool accepted = !tb_unpack_decode_response(reply, &(tb_envelope){.step = &step}, &arena,
                                                   &outcome, &refusal, &error);
  if (accepted && !refusal) read_outcome(&step, &outcome);
  grpc_byte_buffer_destroy(reply);
  tb_arena_free(&arena);
  return accepted;
}

static void give_replies(tb_take_example *take) {
  tb_in_process_call call;
  tb_in_process_open(&call, the_server());
  for (uint8_t seed = 0; seed < 40; seed++) {
    grpc_byte_buffer *reply;
    TB_REQUIRE(
        !tb_in_process_ask(&call, TB_DECODE_METHOD, tb_scenario_request(seed, VOCAB), &reply));
    const tb_wire_bytes bytes = tb_flatten(reply);
    script[0] = seed;
    memcpy(script + 1, bytes.data, bytes.count);
    script_bytes = 1 + bytes.count;
    give_script(take);
    free(bytes.data);
  }
  tb_in_process_close(&call);
}

const tb_fuzz_target tb_fuzz_replies = {"replies", run_reply, give_replies};
