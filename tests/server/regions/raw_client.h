/* A client of regions that is written from the schema, and so can send what the SDK never would. */
#ifndef TOMBOLA_TESTS_SERVER_REGIONS_RAW_CLIENT_H
#define TOMBOLA_TESTS_SERVER_REGIONS_RAW_CLIENT_H

#include "client/served/stream.h"
#include "tests/server/fixture.h"
#include "tombola/v1/service.pb-c.h"

typedef Tombola__V1__DecodeRequest tb_raw_step;
typedef Tombola__V1__RegionRows tb_raw_rows;

typedef struct tb_raw_client {
  tb_grpc_stream *stream;
  char name[64];
  uint8_t nonce[16];
  int side;
  /* Of the last answer. */
  tombola_error error;
  uint64_t region;
  int32_t token;
} tb_raw_client;

/* Opens a stream and asks for its side socket; tb_raw_open also connects and says the nonce. */
void tb_raw_open_stream(tb_raw_client *client, const char *address);
void tb_raw_open(tb_raw_client *client, const char *address);
void tb_raw_close(tb_raw_client *client);

int tb_raw_connect(const tb_raw_client *client);
/* On client->side. UNAVAILABLE if the server hangs up. */
tombola_status tb_raw_say_nonce(tb_raw_client *client, const uint8_t nonce[16]);
tombola_status tb_raw_add_file(tb_raw_client *client, int file);
tombola_status tb_raw_add_handle(tb_raw_client *client, bool is_event, const void *handle,
                                 const void *uuid);
tombola_status tb_raw_release(tb_raw_client *client, uint64_t region);

tb_raw_rows tb_raw_rows_at(uint64_t region, uint64_t offset, uint32_t rows, uint64_t stride);
/* A step that draws greedily from f32 rows. */
tb_raw_step tb_raw_greedy(tb_raw_rows *logits, uint32_t vocab_size);
void tb_raw_send(tb_raw_client *client, const tb_raw_step *step);
/* The status of a refusal, or else of the first row. */
tombola_status tb_raw_run(tb_raw_client *client, const tb_raw_step *step);

#endif
