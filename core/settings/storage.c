#include "core/settings/storage.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/settings/check.h"

/* Frees the list that `which` had, or all of them if it is NULL. */
static tb_stored_list *release(tb_stored_list *lists, const tb_setting *which) {
  for (tb_stored_list **link = &lists; *link;) {
    tb_stored_list *list = *link;
    if (which && list->owner != which) {
      link = &list->next;
      continue;
    }
    *link = list->next;
    free(list);
  }
  return lists;
}

void tb_store_list(tombola_settings *settings, const tb_setting *owner, tb_stored_list *list) {
  list->next = release(settings->storage, owner);
  list->owner = owner;
  settings->storage = list;
}

static tb_stored_list *copy_list(const tb_setting *which, tb_list list) {
  const size_t bytes = list.count * tb_list_item_size(which);
  const size_t phrases = tb_has_phrases(which) ? list.count : 0;
  size_t ids = 0;
  for (size_t i = 0; i < phrases; i++) ids += tb_phrase_at(which, list.items, i)->count;
  tb_stored_list *own = malloc(sizeof *own + bytes + ids * sizeof(int32_t));
  if (!own) return NULL;
  int32_t *next = mempcpy(own->items, list.items, bytes);
  for (size_t i = 0; i < phrases; i++) {
    const tombola_tokens given = *tb_phrase_at(which, list.items, i);
    tb_phrase_at(which, own->items, i)->ids = next;
    if (given.count) next = mempcpy(next, given.ids, given.count * sizeof *next);
  }
  return own;
}

tombola_status tombola_settings_copy(const tombola_settings *settings, tombola_settings *copy,
                                     tombola_error *error) {
  if (!settings || !copy) return TB_INVALID(error, "settings or copy is NULL");
  TB_TRY(tb_settings_check_readable(settings, error));
  tombola_settings made = *settings;
  made.storage = NULL;
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++) {
    const tb_list list = tb_is_list(which) ? tb_list_in(settings, which) : (tb_list){0};
    if (!list.items) continue;
    tb_stored_list *own = copy_list(which, list);
    if (!own) {
      release(made.storage, NULL);
      return TB_NO_MEMORY(error);
    }
    tb_store_list(&made, which, own);
    tb_set_list(&made, which, (tb_list){own->items, list.count});
  }
  *copy = made;
  return TOMBOLA_OK;
}

void tombola_settings_free(tombola_settings *settings) {
  if (!settings) return;
  release(settings->storage, NULL);
  *settings = tb_default_settings;
}
