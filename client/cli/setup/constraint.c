#include "client/cli/setup/constraint.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/setup/filter_file.h"
#include "core/base/error.h"
#include "core/base/seeds.h"
#include "core/trie/item_ids.h"

/* A user may have seen items that have since left the catalog, but may also have mistyped. */
static void note_strangers(const tb_constraint *self) {
  const char *first = NULL;
  size_t count = 0;
  const tb_id_list *excluded = &self->excluded;
  for (size_t i = 0; i < excluded->count; i++)
    if (!tb_find_id(self->trie, excluded->ids[i]).count && !count++) first = excluded->ids[i];
  if (!count) return;
  tb_note("the trie lacks %zu of the %zu excluded ids, such as '%s'%s", count, excluded->count,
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
  constraint->excluded.trie = constraint->trie;
  TB_OR_EXIT(
      tb_id_list_read(&arguments->excluded, &arguments->exclude_files, &constraint->excluded));
  if (constraint->excluded.count > TOMBOLA_MAX_EXCLUDED)
    return TB_MISUSED("more than %d items are excluded", TOMBOLA_MAX_EXCLUDED);
  note_strangers(constraint);
  return arguments->filter
             ? tb_read_filter(arguments->filter, constraint->trie, &constraint->filter)
             : TB_EXIT_OK;
}

void tb_constraint_close(tb_constraint *constraint) {
  tombola_trie_free(constraint->trie);
  tombola_filter_free(constraint->filter);
  tb_id_list_free(&constraint->excluded);
}

/* A trie or a filter stays, and answers to its hash, while a sequence follows it. Sequences end
 * with their stream, so this one keeps them for just as long as the process has the handle. */
static tombola_status anchor(const tb_constraint *constraint, tombola *handle,
                             tombola_error *error) {
  tombola_settings settings = tombola_default_settings();
  /* Only a search may have boosts. */
  settings.beam_width =
      constraint->filter && tombola_filter_describe(constraint->filter)->has_boosts;
  tombola_change add = {
      .kind = TOMBOLA_ADD, .sequence = TB_ANCHOR_SEQUENCE, .state.settings = &settings};
  tb_constraint_apply(constraint, &add.state);
  add.state.excluded = (tombola_items){0};
  return tombola_apply(handle, &add, error);
}

enum { LENT_NAME_SIZE = 32 };

static const char *lent_name(char name[LENT_NAME_SIZE]) {
  (void)snprintf(name, LENT_NAME_SIZE, "lent-%" PRIx64, tb_random_seed(&(tb_seed_source){0}));
  return name;
}

/* A put needs a name, which is dropped again at once. The filter is the smaller, and the likelier
 * to be missing, so it goes first. */
tb_exit tb_constraint_lend(const tb_constraint *constraint, tombola *handle) {
  if (!constraint->trie) return TB_EXIT_OK;
  char filter[LENT_NAME_SIZE] = "", trie[LENT_NAME_SIZE] = "";
  tombola_error error;
  tombola_status status = anchor(constraint, handle, &error);
  if (status == TOMBOLA_UNKNOWN_TRIE && constraint->filter) {
    status = tombola_put_filter(handle, lent_name(filter), constraint->filter, &error);
    if (status) return TB_FAILED("--filter: %s", error.message);
    status = anchor(constraint, handle, &error);
  }
  if (status == TOMBOLA_UNKNOWN_TRIE) {
    status = tombola_put_trie(handle, lent_name(trie), constraint->trie, &error);
    if (!status) {
      status = anchor(constraint, handle, &error);
      (void)tombola_drop_trie(handle, trie, NULL);
    }
  }
  if (*filter) (void)tombola_drop_filter(handle, filter, NULL);
  return status ? TB_FAILED("--trie: %s", error.message) : TB_EXIT_OK;
}

tombola_status tb_constraint_share(const tb_constraint *constraint, tombola *handle,
                                   tombola_error *error) {
  if (!constraint->trie || !tombola_backend_in_use(handle)) return TOMBOLA_OK;
  if (constraint->filter)
    TB_TRY(tombola_put_filter(handle, "shared-filter", constraint->filter, error));
  return tombola_put_trie(handle, "shared", constraint->trie, error);
}

void tb_constraint_apply(const tb_constraint *constraint, tombola_state *state) {
  if (!constraint->trie) return;
  state->trie = tombola_trie_describe(constraint->trie)->hash;
  if (constraint->filter) state->filter = tombola_filter_describe(constraint->filter)->hash;
  state->excluded = tb_id_list_items(&constraint->excluded);
}
