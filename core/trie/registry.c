#include "core/trie/registry.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/trie/image.h"

typedef struct tb_stock {
  tombola_trie *trie;
  size_t uses; /* names and loans */
  struct tb_stock *next;
} tb_stock;

typedef struct label {
  char name[TOMBOLA_MAX_TRIE_NAME + 1];
  tb_stock *stock;
} label;

struct tb_registry {
  pthread_mutex_t lock;
  label *labels; /* by name */
  size_t label_count;
  tb_stock *stocks;
  uint64_t used, limit;
  size_t holders; /* the owner and the loans */
};

tombola_status tb_registry_create(uint64_t memory_limit, tb_registry **registry,
                                  tombola_error *error) {
  *registry = malloc(sizeof **registry);
  if (!*registry) return TB_NO_MEMORY(error);
  **registry =
      (tb_registry){.lock = PTHREAD_MUTEX_INITIALIZER, .limit = memory_limit, .holders = 1};
  return TOMBOLA_OK;
}

/* Ends one use, under the lock. If that was the last, the caller frees the stock that it gets back
 * after unlocking, since unmapping gigabytes would hold up every step. */
static tb_stock *end_use(tb_registry *registry, tb_stock *stock) {
  if (!stock || --stock->uses) return NULL;
  tb_stock **link = &registry->stocks;
  while (*link != stock) link = &(*link)->next;
  *link = stock->next;
  registry->used -= stock->trie->info.bytes;
  return stock;
}

static void free_stock(tb_stock *stock) {
  if (stock) tombola_trie_free(stock->trie);
  free(stock);
}

static void let_go(tb_registry *registry, tb_stock *stock) {
  pthread_mutex_lock(&registry->lock);
  tb_stock *unused = end_use(registry, stock);
  const bool last = !--registry->holders;
  pthread_mutex_unlock(&registry->lock);
  free_stock(unused);
  if (!last) return;
  for (size_t i = 0; i < registry->label_count; i++)
    free_stock(end_use(registry, registry->labels[i].stock));
  pthread_mutex_destroy(&registry->lock);
  free(registry->labels);
  free(registry);
}

void tb_registry_destroy(tb_registry *registry) {
  if (registry) let_go(registry, NULL);
}

/* ---- Finding ------------------------------------------------------------------------------- */

static bool is_hash(const char *name) {
  const size_t digits = sizeof(tombola_trie_info){0}.hash - 1;
  return strspn(name, "0123456789abcdef") == digits && !name[digits];
}

tombola_status tb_check_trie_name(const char *name, tombola_error *error) {
  const size_t length =
      name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") : 0;
  if (!length || name[length] || length > TOMBOLA_MAX_TRIE_NAME)
    return TB_INVALID(error, "a trie's name is 1 to %d letters, digits, '_', '-' and '.'",
                      TOMBOLA_MAX_TRIE_NAME);
  if (is_hash(name)) return TB_INVALID(error, "a trie's name may not look like a hash");
  return TOMBOLA_OK;
}

/* Sets *place to where the name is, or belongs. */
static tb_stock *find_name(const tb_registry *registry, const char *name, size_t *place) {
  size_t first = 0, end = registry->label_count;
  while (first < end) {
    *place = (first + end) / 2;
    const int order = strcmp(registry->labels[*place].name, name);
    if (!order) return registry->labels[*place].stock;
    if (order < 0)
      first = *place + 1;
    else
      end = *place;
  }
  *place = first;
  return NULL;
}

static tb_stock *find_hash(const tb_registry *registry, const char *hash) {
  tb_stock *stock = registry->stocks;
  while (stock && strcmp(stock->trie->info.hash, hash) != 0) stock = stock->next;
  return stock;
}

static tombola_status unknown(const char *name, tombola_error *error) {
  const bool quotable = is_hash(name) || !tb_check_trie_name(name, NULL);
  return TB_FAIL(error, TOMBOLA_UNKNOWN_TRIE, "there is no trie %s",
                 quotable ? name : "by that name, which no trie could have");
}

tombola_status tb_registry_borrow(tb_registry *registry, const char *name, tb_loan *loan,
                                  tombola_error *error) {
  if (!registry) return unknown(name, error);
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *stock = is_hash(name) ? find_hash(registry, name) : find_name(registry, name, &place);
  if (stock) {
    stock->uses++;
    registry->holders++;
    *loan = (tb_loan){registry, stock->trie, stock};
  }
  pthread_mutex_unlock(&registry->lock);
  return stock ? TOMBOLA_OK : unknown(name, error);
}

void tb_registry_return(const tb_loan *loan) {
  if (loan->registry) let_go(loan->registry, loan->stock);
}

tombola_trie_totals tb_registry_totals(tb_registry *registry) {
  pthread_mutex_lock(&registry->lock);
  const tombola_trie_totals totals = {registry->label_count, registry->used, registry->limit};
  pthread_mutex_unlock(&registry->lock);
  return totals;
}

tombola_status tb_registry_list(tb_registry *registry, tb_arena *arena, tb_trie_list *listing,
                                tombola_error *error) {
  pthread_mutex_lock(&registry->lock);
  *listing = (tb_trie_list){TB_ARENA_NEW(arena, tombola_trie_entry, registry->label_count),
                            {registry->label_count, registry->used, registry->limit}};
  for (size_t i = 0; listing->entries && i < registry->label_count; i++) {
    memcpy(listing->entries[i].name, registry->labels[i].name, sizeof registry->labels[i].name);
    listing->entries[i].info = registry->labels[i].stock->trie->info;
  }
  pthread_mutex_unlock(&registry->lock);
  return listing->entries ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* ---- Changing ------------------------------------------------------------------------------ */

static tombola_status check_room(const tb_registry *registry, uint64_t bytes,
                                 tombola_error *error) {
  if (!registry->limit || bytes <= registry->limit - registry->used) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "no room for a trie of %" PRIu64 " bytes: tries hold %" PRIu64
                 " and their memory limit is %" PRIu64,
                 bytes, registry->used, registry->limit);
}

tombola_status tb_registry_reserve(tb_registry *registry, uint64_t bytes, tombola_error *error) {
  pthread_mutex_lock(&registry->lock);
  const tombola_status status = check_room(registry, bytes, error);
  if (!status) registry->used += bytes;
  pthread_mutex_unlock(&registry->lock);
  return status;
}

void tb_registry_unreserve(tb_registry *registry, uint64_t bytes) {
  pthread_mutex_lock(&registry->lock);
  registry->used -= bytes;
  pthread_mutex_unlock(&registry->lock);
}

static tombola_status make_room_for_name(tb_registry *registry, tombola_error *error) {
  if (registry->label_count == TOMBOLA_MAX_TRIES)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "there are %d tries already", TOMBOLA_MAX_TRIES);
  label *labels = realloc(registry->labels, (registry->label_count + 1) * sizeof *labels);
  if (!labels) return TB_NO_MEMORY(error);
  registry->labels = labels;
  return TOMBOLA_OK;
}

static tombola_status begin_use(tb_registry *registry, tombola_trie *trie, uint64_t reserved,
                                tb_stock **stock, tombola_error *error) {
  *stock = find_hash(registry, trie->info.hash);
  if (!*stock) {
    TB_TRY(check_room(registry, trie->info.bytes - reserved, error));
    *stock = malloc(sizeof **stock);
    if (!*stock) return TB_NO_MEMORY(error);
    **stock = (tb_stock){.trie = tb_trie_hold(trie), .next = registry->stocks};
    registry->stocks = *stock;
    registry->used += trie->info.bytes;
  }
  registry->used -= reserved;
  (*stock)->uses++;
  return TOMBOLA_OK;
}

tombola_status tb_registry_put(tb_registry *registry, const char *name, tombola_trie *trie,
                               uint64_t reserved, tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *old = find_name(registry, name, &place), *stock, *unused = NULL;
  tombola_status status = old ? TOMBOLA_OK : make_room_for_name(registry, error);
  if (!status) status = begin_use(registry, trie, reserved, &stock, error);
  if (!status) {
    label *at = &registry->labels[place];
    if (!old) memmove(at + 1, at, (registry->label_count++ - place) * sizeof *at);
    *at = (label){.stock = stock};
    memcpy(at->name, name, strlen(name) + 1);
    unused = end_use(registry, old);
  }
  pthread_mutex_unlock(&registry->lock);
  free_stock(unused);
  return status;
}

tombola_status tb_registry_drop(tb_registry *registry, const char *name, const char *hash,
                                tombola_error *error) {
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *stock = find_name(registry, name, &place);
  if (stock && hash && strcmp(stock->trie->info.hash, hash) != 0) stock = NULL;
  if (stock)
    memmove(&registry->labels[place], &registry->labels[place + 1],
            (--registry->label_count - place) * sizeof *registry->labels);
  tb_stock *unused = end_use(registry, stock);
  pthread_mutex_unlock(&registry->lock);
  const bool found = stock != NULL;
  free_stock(unused);
  return found ? TOMBOLA_OK : unknown(name, error);
}
