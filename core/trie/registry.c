#include "core/trie/registry.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

typedef struct tb_stock {
  tb_blob *blob;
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
  registry->used -= stock->blob->size;
  return stock;
}

static void free_stock(tb_stock *stock) {
  if (stock) tb_blob_release(stock->blob);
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
  const size_t digits = TB_HASH_SIZE - 1;
  return strspn(name, "0123456789abcdef") == digits && !name[digits];
}

tombola_status tb_check_trie_name(const char *name, tombola_error *error) {
  const size_t length =
      name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.") : 0;
  if (!length || name[length] || length > TOMBOLA_MAX_TRIE_NAME)
    return TB_INVALID(error,
                      "the name of a trie or a filter is 1 to %d letters, digits, '_', '-' and '.'",
                      TOMBOLA_MAX_TRIE_NAME);
  if (is_hash(name))
    return TB_INVALID(error, "the name of a trie or a filter may not look like a hash");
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

static tb_stock *find_hash(const tb_registry *registry, const tb_blob_format *format,
                           const char *hash) {
  tb_stock *stock = registry->stocks;
  while (stock && (stock->blob->format != format || strcmp(stock->blob->hash, hash) != 0))
    stock = stock->next;
  return stock;
}

static tombola_status unknown(const tb_blob_format *format, const char *name,
                              tombola_error *error) {
  const bool quotable = is_hash(name) || !tb_check_trie_name(name, NULL);
  return TB_FAIL(error, TOMBOLA_UNKNOWN_TRIE, "there is no %s %s", format->noun,
                 quotable ? name : "by that name, which none could have");
}

tombola_status tb_registry_borrow(tb_registry *registry, const tb_blob_format *format,
                                  const char *name, tb_loan *loan, tombola_error *error) {
  if (!registry) return unknown(format, name, error);
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *stock =
      is_hash(name) ? find_hash(registry, format, name) : find_name(registry, name, &place);
  if (stock && stock->blob->format != format) stock = NULL;
  if (stock) {
    stock->uses++;
    registry->holders++;
    *loan = (tb_loan){registry, {stock->blob}, stock};
  }
  pthread_mutex_unlock(&registry->lock);
  return stock ? TOMBOLA_OK : unknown(format, name, error);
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

tb_registry_entry tb_registry_entry_of(const char *name, const tb_blob *blob) {
  tb_registry_entry entry = {.format = blob->format};
  memcpy(entry.name, name, strlen(name) + 1);
  if (blob->format == &tb_trie_format)
    entry.trie = *tombola_trie_describe((const tombola_trie *)blob);
  else
    entry.filter = *tombola_filter_describe((const tombola_filter *)blob);
  return entry;
}

tombola_status tb_registry_list(tb_registry *registry, tb_arena *arena, tb_trie_list *listing,
                                tombola_error *error) {
  pthread_mutex_lock(&registry->lock);
  *listing = (tb_trie_list){TB_ARENA_NEW(arena, tb_registry_entry, registry->label_count),
                            {registry->label_count, registry->used, registry->limit}};
  for (size_t i = 0; listing->entries && i < registry->label_count; i++)
    listing->entries[i] =
        tb_registry_entry_of(registry->labels[i].name, registry->labels[i].stock->blob);
  pthread_mutex_unlock(&registry->lock);
  return listing->entries ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* ---- Changing ------------------------------------------------------------------------------ */

static tombola_status check_room(const tb_registry *registry, const tb_blob *blob,
                                 uint64_t reserved, tombola_error *error) {
  if (!registry->limit || blob->size - reserved <= registry->limit - registry->used)
    return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "no room for a %s of %" PRIu64 " bytes: tries and filters hold %" PRIu64
                 " and their memory limit is %" PRIu64,
                 blob->format->noun, blob->size, registry->used, registry->limit);
}

tombola_status tb_registry_reserve(tb_registry *registry, const tb_blob *preview,
                                   tombola_error *error) {
  pthread_mutex_lock(&registry->lock);
  const tombola_status status = check_room(registry, preview, 0, error);
  if (!status) registry->used += preview->size;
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
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "there are %d tries and filters already",
                   TOMBOLA_MAX_TRIES);
  label *labels = realloc(registry->labels, (registry->label_count + 1) * sizeof *labels);
  if (!labels) return TB_NO_MEMORY(error);
  registry->labels = labels;
  return TOMBOLA_OK;
}

static tombola_status check_same_kind(const char *name, const tb_blob *old, const tb_blob *blob,
                                      tombola_error *error) {
  if (old->format == blob->format) return TOMBOLA_OK;
  return TB_INVALID(error, "%s is the name of a %s; give the %s another", name, old->format->noun,
                    blob->format->noun);
}

static tombola_status begin_use(tb_registry *registry, tb_blob *blob, uint64_t reserved,
                                tb_stock **stock, tombola_error *error) {
  *stock = find_hash(registry, blob->format, blob->hash);
  if (!*stock) {
    TB_TRY(check_room(registry, blob, reserved, error));
    *stock = malloc(sizeof **stock);
    if (!*stock) return TB_NO_MEMORY(error);
    **stock = (tb_stock){.blob = tb_blob_hold(blob), .next = registry->stocks};
    registry->stocks = *stock;
    registry->used += blob->size;
  }
  registry->used -= reserved;
  (*stock)->uses++;
  return TOMBOLA_OK;
}

tombola_status tb_registry_put(tb_registry *registry, const char *name, tb_blob *blob,
                               uint64_t reserved, tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *old = find_name(registry, name, &place), *stock, *unused = NULL;
  tombola_status status =
      old ? check_same_kind(name, old->blob, blob, error) : make_room_for_name(registry, error);
  if (!status) status = begin_use(registry, blob, reserved, &stock, error);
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

tombola_status tb_registry_drop(tb_registry *registry, const tb_blob_format *format,
                                const char *name, const char *hash, tombola_error *error) {
  size_t place;
  pthread_mutex_lock(&registry->lock);
  tb_stock *stock = find_name(registry, name, &place);
  if (stock && stock->blob->format != format) stock = NULL;
  if (stock && hash && strcmp(stock->blob->hash, hash) != 0) stock = NULL;
  if (stock)
    memmove(&registry->labels[place], &registry->labels[place + 1],
            (--registry->label_count - place) * sizeof *registry->labels);
  tb_stock *unused = end_use(registry, stock);
  pthread_mutex_unlock(&registry->lock);
  const bool found = stock != NULL;
  free_stock(unused);
  return found ? TOMBOLA_OK : unknown(format, name, error);
}
