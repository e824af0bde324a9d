#include "client/cli/job/constraint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/files/bytes.h"
#include "client/cli/text/utf8.h"
#include "core/base/seeds.h"
#include "core/trie/item_ids.h"

/* Starts the name of a trie that a command has lent to a server, and may drop at any time. */
#define LENT "lent-"

static tb_exit exclude(tb_constraint *self, tb_span id) {
  if (self->excluded_count == TOMBOLA_MAX_EXCLUDED)
    return TB_MISUSED("more than %d items are excluded", TOMBOLA_MAX_EXCLUDED);
  if (self->excluded_count == self->excluded_capacity) {
    self->excluded_capacity = 2 * self->excluded_capacity + 16;
    self->excluded = (char **)tb_must(
        reallocarray((void *)self->excluded, self->excluded_capacity, sizeof *self->excluded));
  }
  self->excluded[self->excluded_count++] = tb_must(strndup(id.data, id.size));
  return TB_EXIT_OK;
}

static bool is_text(const tb_bytes *bytes) {
  return !bytes->size || !memchr(bytes->data, 0, bytes->size);
}

static bool is_one_of(char letter, const char *letters) { return strchr(letters, letter); }

static tb_exit exclude_lines(tb_constraint *self, const tb_bytes *bytes) {
  const char *text = (const char *)bytes->data;
  for (size_t at = tb_bytes_start_with(bytes, "\xEF\xBB\xBF") ? 3 : 0; at < bytes->size; at++) {
    if (is_one_of(text[at], " \t\r\n")) continue;
    tb_span id = {text + at, 0};
    for (; at < bytes->size && !is_one_of(text[at], "\r\n"); at++) id.size++;
    while (is_one_of(id.data[id.size - 1], " \t")) id.size--;
    TB_OR_EXIT(exclude(self, id));
  }
  return TB_EXIT_OK;
}

static tb_exit exclude_file(tb_constraint *self, const char *path) {
  tb_bytes bytes;
  tombola_error error;
  if (tb_bytes_open_any(path, is_text, &bytes, &error))
    return TB_FAILED("%s: %s", path, error.message);
  const tb_exit status =
      is_text(&bytes) ? exclude_lines(self, &bytes) : TB_FAILED("%s: it is not UTF-8 text", path);
  tb_bytes_close(&bytes);
  return status;
}

/* A user may have seen items that have since left the catalog, but may also have mistyped. */
static void note_strangers(const tb_constraint *self) {
  const char *first = NULL;
  size_t count = 0;
  for (size_t i = 0; i < self->excluded_count; i++)
    if (!tb_find_id(self->trie, self->excluded[i]).count && !count++) first = self->excluded[i];
  if (!count) return;
  tb_note("the trie lacks %zu of the %zu excluded ids, such as '%s'%s", count, self->excluded_count,
          first, strchr(first, ',') ? "; give one id for each --exclude, or each line" : "");
}

tb_exit tb_constraint_open(const tb_arguments *arguments, uint32_t vocab_size,
                           tb_constraint *constraint) {
  if (!arguments->trie) {
    const bool excludes = arguments->excluded_count || arguments->exclude_file;
    return excludes ? TB_MISUSED("items are excluded, but there is no --trie") : TB_EXIT_OK;
  }
  tombola_error error;
  if (tombola_trie_open(arguments->trie, TOMBOLA_TRIE_MAP, &constraint->trie, &error))
    return TB_FAILED("%s", error.message);
  const uint32_t id_limit = tombola_trie_describe(constraint->trie)->id_limit;
  if (id_limit > vocab_size)
    return TB_MISUSED("%s: token %" PRIu32 " is outside the vocabulary of %" PRIu32,
                      arguments->trie, id_limit - 1, vocab_size);
  for (size_t i = 0; i < arguments->excluded_count; i++)
    TB_OR_EXIT(
        exclude(constraint, (tb_span){arguments->excluded[i], strlen(arguments->excluded[i])}));
  if (arguments->exclude_file) TB_OR_EXIT(exclude_file(constraint, arguments->exclude_file));
  note_strangers(constraint);
  return TB_EXIT_OK;
}

void tb_constraint_take_back(tb_constraint *constraint, tombola *handle) {
  if (*constraint->lent_as) (void)tombola_drop_trie(handle, constraint->lent_as, NULL);
  *constraint->lent_as = '\0';
}

void tb_constraint_close(tb_constraint *constraint, tombola *handle) {
  tb_constraint_take_back(constraint, handle);
  tombola_trie_free(constraint->trie);
  for (size_t i = 0; i < constraint->excluded_count; i++) free(constraint->excluded[i]);
  free((void *)constraint->excluded);
}

static bool is_kept_by(tombola *handle, const char *hash) {
  tombola_trie_entry *entries = tb_must(calloc(TOMBOLA_MAX_TRIES, sizeof *entries));
  tombola_trie_totals totals;
  if (tombola_list_tries(handle, entries, TOMBOLA_MAX_TRIES, &totals, NULL)) totals.count = 0;
  bool found = false;
  for (size_t i = 0; i < totals.count && i < TOMBOLA_MAX_TRIES; i++)
    found |=
        !strcmp(entries[i].info.hash, hash) && strncmp(entries[i].name, LENT, strlen(LENT)) != 0;
  free(entries);
  return found;
}

tb_exit tb_constraint_lend(tb_constraint *constraint, tombola *handle) {
  if (!constraint->trie || is_kept_by(handle, tombola_trie_describe(constraint->trie)->hash))
    return TB_EXIT_OK;
  char name[sizeof constraint->lent_as];
  (void)snprintf(name, sizeof name, LENT "%" PRIx64, tb_random_seed(&(tb_seed_source){0}));
  tombola_error error;
  if (tombola_put_trie(handle, name, constraint->trie, &error))
    return TB_FAILED("--trie: %s", error.message);
  memcpy(constraint->lent_as, name, sizeof name);
  return TB_EXIT_OK;
}

tombola_status tb_constraint_share(const tb_constraint *constraint, tombola *handle,
                                   tombola_error *error) {
  if (!constraint->trie || !tombola_backend_in_use(handle)) return TOMBOLA_OK;
  return tombola_put_trie(handle, "shared", constraint->trie, error);
}

void tb_constraint_apply(const tb_constraint *constraint, tombola_state *state) {
  if (!constraint->trie) return;
  state->trie = tombola_trie_describe(constraint->trie)->hash;
  state->excluded =
      (tombola_items){(const char *const *)constraint->excluded, constraint->excluded_count};
}
