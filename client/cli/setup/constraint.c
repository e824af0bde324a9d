#include "client/cli/setup/constraint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/text/encoding.h"
#include "core/base/error.h"
#include "core/base/seeds.h"
#include "core/trie/item_ids.h"

static tb_exit exclude(tb_constraint *self, tb_span id) {
  if (self->excluded_count == TOMBOLA_MAX_EXCLUDED)
    return TB_MISUSED("more than %d items are excluded", TOMBOLA_MAX_EXCLUDED);
  TB_PUSH(self->excluded, self->excluded_count, self->excluded_capacity,
          tb_must(strndup(id.data, id.size)));
  return TB_EXIT_OK;
}

static bool is_one_of(char letter, const char *letters) { return strchr(letters, letter); }

static tb_exit exclude_lines(tb_constraint *self, tb_span text) {
  for (size_t at = 0; at < text.size; at++) {
    if (is_one_of(text.data[at], " \t\r\n")) continue;
    tb_span id = {text.data + at, 0};
    for (; at < text.size && !is_one_of(text.data[at], "\r\n"); at++) id.size++;
    while (is_one_of(id.data[id.size - 1], " \t")) id.size--;
    TB_OR_EXIT(exclude(self, id));
  }
  return TB_EXIT_OK;
}

static tb_exit exclude_file(tb_constraint *self, const char *path) {
  tb_bytes bytes;
  tb_span text;
  tombola_error error;
  const bool unread = tb_bytes_open_any(path, tb_could_be_text, &bytes, &error) ||
                      tb_text_of(&bytes, &text, &error);
  const tb_exit status =
      unread ? TB_FAILED("%s: %s", path, error.message) : exclude_lines(self, text);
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
  if (!arguments->trie) return TB_EXIT_OK;
  tombola_error error;
  if (tombola_trie_open(arguments->trie, tb_trie_access(arguments), &constraint->trie, &error))
    return TB_FAILED("%s", error.message);
  const uint32_t id_limit = tombola_trie_describe(constraint->trie)->id_limit;
  if (id_limit > vocab_size)
    return TB_MISUSED("%s: token %" PRIu32 " is outside the vocabulary of %" PRIu32,
                      arguments->trie, id_limit - 1, vocab_size);
  for (size_t i = 0; i < arguments->excluded.count; i++)
    TB_OR_EXIT(exclude(constraint, tb_span_of(arguments->excluded.items[i])));
  for (size_t i = 0; i < arguments->exclude_files.count; i++)
    TB_OR_EXIT(exclude_file(constraint, arguments->exclude_files.items[i]));
  note_strangers(constraint);
  return TB_EXIT_OK;
}

void tb_constraint_close(tb_constraint *constraint) {
  tombola_trie_free(constraint->trie);
  for (size_t i = 0; i < constraint->excluded_count; i++) free(constraint->excluded[i]);
  tb_free((void *)constraint->excluded);
}

/* A trie stays, and answers to its hash, while a sequence follows it. Sequences end with their
 * stream, so this one keeps the trie for just as long as the process has the handle. */
static tombola_status anchor(const tb_constraint *constraint, tombola *handle,
                             tombola_error *error) {
  const tombola_change add = {.kind = TOMBOLA_ADD,
                              .sequence = TB_ANCHOR_SEQUENCE,
                              .state.trie = tombola_trie_describe(constraint->trie)->hash};
  return tombola_apply(handle, &add, error);
}

/* A put needs a name, which is dropped again at once. */
static tombola_status send_and_anchor(const tb_constraint *constraint, tombola *handle,
                                      tombola_error *error) {
  char name[32];
  (void)snprintf(name, sizeof name, "lent-%" PRIx64, tb_random_seed(&(tb_seed_source){0}));
  TB_TRY(tombola_put_trie(handle, name, constraint->trie, error));
  const tombola_status status = anchor(constraint, handle, error);
  (void)tombola_drop_trie(handle, name, NULL);
  return status;
}

tb_exit tb_constraint_lend(const tb_constraint *constraint, tombola *handle) {
  if (!constraint->trie) return TB_EXIT_OK;
  tombola_error error;
  tombola_status status = anchor(constraint, handle, &error);
  if (status == TOMBOLA_UNKNOWN_TRIE) status = send_and_anchor(constraint, handle, &error);
  return status ? TB_FAILED("--trie: %s", error.message) : TB_EXIT_OK;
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
