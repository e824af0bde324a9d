/* The lists that settings own, which hang from their `storage`. */
#ifndef TOMBOLA_CORE_SETTINGS_STORAGE_H
#define TOMBOLA_CORE_SETTINGS_STORAGE_H

#include "core/settings/table.h"

/* From malloc. A phrase list's ids follow its items. */
typedef struct tb_stored_list {
  struct tb_stored_list *next;
  const tb_setting *owner;
  max_align_t items[];
} tb_stored_list;

/* Gives the settings the list, and frees any that the same setting had. */
void tb_store_list(tombola_settings *settings, const tb_setting *owner, tb_stored_list *list);

#endif
