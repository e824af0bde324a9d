#include "core/trie/shelf.h"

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

struct tb_shelf {
  pthread_mutex_t lock;
  label *labels; /* by name */
  size_t label_count;
  tb_stock *stocks;
  uint64_t used, limit;
  size_t holders; /* the owner and the loans */
};

tombola_status tb_shelf_create(uint64_t memory_limit, tb_shelf **shelf, tombola_error *error) {
  *shelf = malloc(sizeof **shelf);
  if (!*shelf) return TB_NO_MEMORY(error);
  **shelf = (tb_shelf){.lock = PTHREAD_MUTEX_INITIALIZER, .limit = memory_limit, .holders = 1};
  return TOMBOLA_OK;
}

/* Ends one use, under the lock. If that was the last, the caller frees the stock that it gets back
 * after unlocking, since unmapping gigabytes would hold up every step. */
static tb_stock *end_use(tb_shelf *shelf, tb_stock *stock) {
  if (!stock || --stock->uses) return NULL;
  tb_stock **link = &shelf->stocks;
  while (*link != stock) link = &(*link)->next;
  *link = stock->next;
  shelf->used -= stock->trie->info.bytes;
  return stock;
}

static void free_stock(tb_stock *stock) {
  if (stock) tombola_trie_free(stock->trie);
  free(stock);
}

static void let_go(tb_shelf *shelf, tb_stock *stock) {
  pthread_mutex_lock(&shelf->lock);
  tb_stock *unused = end_use(shelf, stock);
  const bool last = !--shelf->holders;
  pthread_mutex_unlock(&shelf->lock);
  free_stock(unused);
  if (!last) return;
  for (size_t i = 0; i < shelf->label_count; i++)
    free_stock(end_use(shelf, shelf->labels[i].stock));
  pthread_mutex_destroy(&shelf->lock);
  free(shelf->labels);
  free(shelf);
}

void tb_shelf_destroy(tb_shelf *shelf) {
  if (shelf) let_go(shelf, NULL);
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
static tb_stock *find_name(const tb_shelf *shelf, const char *name, size_t *place) {
  size_t first = 0, end = shelf->label_count;
  while (first < end) {
    *place = (first + end) / 2;
    const int order = strcmp(shelf->labels[*place].name, name);
    if (!order) return shelf->labels[*place].stock;
    if (order < 0)
      first = *place + 1;
    else
      end = *place;
  }
  *place = first;
  return NULL;
}

static tb_stock *find_hash(const tb_shelf *shelf, const char *hash) {
  tb_stock *stock = shelf->stocks;
  while (stock && strcmp(stock->trie->info.hash, hash) != 0) stock = stock->next;
  return stock;
}

static tombola_status unknown(const char *name, tombola_error *error) {
  const bool quotable = is_hash(name) || !tb_check_trie_name(name, NULL);
  return TB_FAIL(error, TOMBOLA_UNKNOWN_TRIE, "there is no trie %s",
                 quotable ? name : "by that name, which no trie could have");
}

tombola_status tb_shelf_borrow(tb_shelf *shelf, const char *name, tb_loan *loan,
                               tombola_error *error) {
  if (!shelf) return unknown(name, error);
  size_t place;
  pthread_mutex_lock(&shelf->lock);
  tb_stock *stock = is_hash(name) ? find_hash(shelf, name) : find_name(shelf, name, &place);
  if (stock) {
    stock->uses++;
    shelf->holders++;
    *loan = (tb_loan){shelf, stock->trie, stock};
  }
  pthread_mutex_unlock(&shelf->lock);
  return stock ? TOMBOLA_OK : unknown(name, error);
}

void tb_shelf_return(const tb_loan *loan) {
  if (loan->shelf) let_go(loan->shelf, loan->stock);
}

tombola_trie_totals tb_shelf_totals(tb_shelf *shelf) {
  pthread_mutex_lock(&shelf->lock);
  const tombola_trie_totals totals = {shelf->label_count, shelf->used, shelf->limit};
  pthread_mutex_unlock(&shelf->lock);
  return totals;
}

tombola_status tb_shelf_list(tb_shelf *shelf, tb_arena *arena, tb_listing *listing,
                             tombola_error *error) {
  pthread_mutex_lock(&shelf->lock);
  *listing = (tb_listing){TB_ARENA_NEW(arena, tombola_trie_entry, shelf->label_count),
                          {shelf->label_count, shelf->used, shelf->limit}};
  for (size_t i = 0; listing->entries && i < shelf->label_count; i++) {
    memcpy(listing->entries[i].name, shelf->labels[i].name, sizeof shelf->labels[i].name);
    listing->entries[i].info = shelf->labels[i].stock->trie->info;
  }
  pthread_mutex_unlock(&shelf->lock);
  return listing->entries ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* ---- Changing ------------------------------------------------------------------------------ */

static tombola_status check_room(const tb_shelf *shelf, uint64_t bytes, tombola_error *error) {
  if (!shelf->limit || bytes <= shelf->limit - shelf->used) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "no room for a trie of %" PRIu64 " bytes: tries hold %" PRIu64
                 " and their memory limit is %" PRIu64,
                 bytes, shelf->used, shelf->limit);
}

tombola_status tb_shelf_reserve(tb_shelf *shelf, uint64_t bytes, tombola_error *error) {
  pthread_mutex_lock(&shelf->lock);
  const tombola_status status = check_room(shelf, bytes, error);
  if (!status) shelf->used += bytes;
  pthread_mutex_unlock(&shelf->lock);
  return status;
}

void tb_shelf_unreserve(tb_shelf *shelf, uint64_t bytes) {
  pthread_mutex_lock(&shelf->lock);
  shelf->used -= bytes;
  pthread_mutex_unlock(&shelf->lock);
}

static tombola_status make_room_for_name(tb_shelf *shelf, tombola_error *error) {
  if (shelf->label_count == TOMBOLA_MAX_TRIES)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "there are %d tries already", TOMBOLA_MAX_TRIES);
  label *labels = realloc(shelf->labels, (shelf->label_count + 1) * sizeof *labels);
  if (!labels) return TB_NO_MEMORY(error);
  shelf->labels = labels;
  return TOMBOLA_OK;
}

static tombola_status begin_use(tb_shelf *shelf, tombola_trie *trie, uint64_t reserved,
                                tb_stock **stock, tombola_error *error) {
  *stock = find_hash(shelf, trie->info.hash);
  if (!*stock) {
    TB_TRY(check_room(shelf, trie->info.bytes - reserved, error));
    *stock = malloc(sizeof **stock);
    if (!*stock) return TB_NO_MEMORY(error);
    **stock = (tb_stock){.trie = tb_trie_hold(trie), .next = shelf->stocks};
    shelf->stocks = *stock;
    shelf->used += trie->info.bytes;
  }
  shelf->used -= reserved;
  (*stock)->uses++;
  return TOMBOLA_OK;
}

tombola_status tb_shelf_put(tb_shelf *shelf, const char *name, tombola_trie *trie,
                            uint64_t reserved, tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  size_t place;
  pthread_mutex_lock(&shelf->lock);
  tb_stock *old = find_name(shelf, name, &place), *stock, *unused = NULL;
  tombola_status status = old ? TOMBOLA_OK : make_room_for_name(shelf, error);
  if (!status) status = begin_use(shelf, trie, reserved, &stock, error);
  if (!status) {
    label *at = &shelf->labels[place];
    if (!old) memmove(at + 1, at, (shelf->label_count++ - place) * sizeof *at);
    *at = (label){.stock = stock};
    memcpy(at->name, name, strlen(name) + 1);
    unused = end_use(shelf, old);
  }
  pthread_mutex_unlock(&shelf->lock);
  free_stock(unused);
  return status;
}

tombola_status tb_shelf_drop(tb_shelf *shelf, const char *name, const char *hash,
                             tombola_error *error) {
  size_t place;
  pthread_mutex_lock(&shelf->lock);
  tb_stock *stock = find_name(shelf, name, &place);
  if (stock && hash && strcmp(stock->trie->info.hash, hash) != 0) stock = NULL;
  if (stock)
    memmove(&shelf->labels[place], &shelf->labels[place + 1],
            (--shelf->label_count - place) * sizeof *shelf->labels);
  tb_stock *unused = end_use(shelf, stock);
  pthread_mutex_unlock(&shelf->lock);
  const bool found = stock != NULL;
  free_stock(unused);
  return found ? TOMBOLA_OK : unknown(name, error);
}
