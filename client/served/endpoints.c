#include "client/served/endpoints.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "proto/address.h"

enum { MOST_ADDRESSES = 256 };

typedef struct replica {
  const char *address;
  const char *name; /* the item of the list that stands for it */
} replica;

typedef struct replica_list {
  tb_arena arena;
  replica *replicas;
  size_t count;
  tombola_status status; /* the failure to report */
  tombola_error cause;
} replica_list;

static const char *copy_text(tb_arena *arena, const char *text) {
  return tb_arena_copy(arena, text, strlen(text) + 1, 1);
}

tombola_status tb_endpoints_start(tb_endpoints *endpoints, const tombola_options *options,
                                  tombola_error *error) {
  *endpoints = (tb_endpoints){.options = *options};
  tombola_options *own = &endpoints->options;
  const char **const texts[] = {&own->address,         &own->tls_ca_file,
                                &own->token_file,      &own->tls_key_file,
                                &own->tls_server_name, &own->tls_certificate_file};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    if (!*texts[i]) continue;
    *texts[i] = copy_text(&endpoints->texts, *texts[i]);
    if (!*texts[i]) return TB_NO_MEMORY(error);
  }
  return TOMBOLA_OK;
}

void tb_endpoints_free(tb_endpoints *endpoints) { tb_arena_free(&endpoints->texts); }

static void note_failure(replica_list *all, tombola_status status, const tombola_error *cause) {
  if (all->status && all->status != TOMBOLA_UNAVAILABLE) return;
  all->status = status;
  all->cause = *cause;
}

static tombola_status list_endpoints(replica_list *all, const char *text, const tb_address *address,
                                     tombola_error *error) {
  replica *grown = reallocarray(all->replicas, all->count + address->count, sizeof *grown);
  if (!grown) return TB_NO_MEMORY(error);
  all->replicas = grown;
  for (size_t i = 0; i < address->count; i++) {
    const char *endpoint =
        address->count == 1
            ? text
            : copy_text(&all->arena, tb_name_endpoint(&address->endpoints[i], address->port).text);
    if (!endpoint) return TB_NO_MEMORY(error);
    grown[all->count++] = (replica){.address = endpoint, .name = text};
  }
  return TOMBOLA_OK;
}

/* A name with no address leaves the others to serve. */
static tombola_status list_item(replica_list *all, const char *text, tombola_error *error) {
  tb_address address;
  tombola_error cause;
  tombola_status status = tb_address_resolve(text, &address, &cause);
  if (status == TOMBOLA_UNAVAILABLE) {
    note_failure(all, status, &cause);
    return TOMBOLA_OK;
  }
  if (status) return TB_FAIL(error, status, "%s", cause.message);
  status = list_endpoints(all, text, &address, error);
  tb_address_free(&address);
  return status;
}

static tombola_status list_replicas(replica_list *all, const char *list, tombola_error *error) {
  size_t items = 1;
  for (const char *at = list; *at; at++) items += *at == ',';
  if (items > MOST_ADDRESSES)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the list has %zu addresses; the limit is %d",
                   items, MOST_ADDRESSES);
  char *rest = (char *)copy_text(&all->arena, list);
  if (!rest) return TB_NO_MEMORY(error);
  while (rest) {
    const char *item = strsep(&rest, ",");
    TB_TRY(list_item(all, item + strspn(item, " "), error));
  }
  return TOMBOLA_OK;
}

static uint64_t key_of(const replica *which) {
  uint64_t key = 0;
  for (const char *at = which->address; *at; at++) key = tb_mix(key + (uint8_t)*at);
  return key;
}

static void swap(replica *one, replica *other) {
  const replica first = *one;
  *one = *other;
  *other = first;
}

static void shuffle(tb_endpoints *endpoints, replica_list *all) {
  replica *replicas = all->replicas;
  for (size_t i = 1; i < all->count; i++)
    swap(&replicas[i], &replicas[tb_random_seed(&endpoints->random) % (i + 1)]);
  for (size_t i = 0; i + 1 < all->count; i++)
    if (key_of(&replicas[i]) == endpoints->current) swap(&replicas[i], &replicas[all->count - 1]);
}

/* Each gets an equal share of the time left, so that a silent one cannot use it all. */
static tombola_status try_in_order(tb_endpoints *endpoints, replica_list *all, uint32_t within_ms,
                                   tb_attempt *attempt, void *context, tombola_error *error) {
  const gpr_timespec deadline = tb_deadline_in(within_ms);
  for (size_t i = 0; i < all->count; i++) {
    const replica *next = &all->replicas[i];
    tombola_options options = endpoints->options;
    options.address = next->address;
    const uint32_t share = (i ? tb_ms_until(deadline) : within_ms) / (uint32_t)(all->count - i);
    tombola_error cause;
    const tombola_status status = attempt(context, &options, next->name, share ? share : 1, &cause);
    if (!status) {
      endpoints->current = key_of(next);
      return TOMBOLA_OK;
    }
    note_failure(all, status, &cause);
  }
  return TB_FAIL(error, all->status, "%s", all->cause.message);
}

tombola_status tb_endpoints_try_each(tb_endpoints *endpoints, uint32_t within_ms,
                                     tb_attempt *attempt, void *context, tombola_error *error) {
  replica_list all = {0};
  tombola_status status = list_replicas(&all, endpoints->options.address, error);
  if (!status) {
    shuffle(endpoints, &all);
    status = try_in_order(endpoints, &all, within_ms, attempt, context, error);
  }
  free(all.replicas);
  tb_arena_free(&all.arena);
  return status;
}
