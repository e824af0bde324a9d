/* Settings to and from their message. Each result points into its source and into `arena`. */
#ifndef TOMBOLA_PROTO_SETTINGS_H
#define TOMBOLA_PROTO_SETTINGS_H

#include "core/base/arena.h"
#include "tombola/types.h"
#include "tombola/v1/settings.pb-c.h"

/* Both return NULL only when memory runs out, and check no value: the engine does. */
Tombola__V1__Settings *tb_settings_to_wire(const tombola_settings *settings, tb_arena *arena);
tombola_settings *tb_settings_from_wire(const Tombola__V1__Settings *message, tb_arena *arena);

static inline void tb_tokens_to_wire(tombola_tokens tokens, Tombola__V1__TokenList *list) {
  list->ids = (int32_t *)tokens.ids;
  list->n_ids = tokens.count;
}

/* `count` lists, as an array. NULL only when memory runs out. */
tombola_tokens *tb_token_lists_from_wire(Tombola__V1__TokenList *const *lists, size_t count,
                                         tb_arena *arena);

#endif
