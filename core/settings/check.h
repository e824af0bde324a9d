/* Refuses bad settings by name. */
#ifndef TOMBOLA_CORE_SETTINGS_CHECK_H
#define TOMBOLA_CORE_SETTINGS_CHECK_H

#include "core/settings/table.h"

/* Checks only that the struct can be read: its size, and no list without its pointer. */
tombola_status tb_settings_check_readable(const tombola_settings *settings, tombola_error *error);

/* These take readable settings. With the vocabulary unknown, pass TOMBOLA_MAX_VOCAB_SIZE. They
 * raise *id_limit to one more than the largest token id that they see. */
tombola_status tb_setting_check(const tombola_settings *settings, const tb_setting *which,
                                uint32_t vocab_size, uint32_t *id_limit, tombola_error *error);
tombola_status tb_settings_check(const tombola_settings *settings, uint32_t vocab_size,
                                 uint32_t *id_limit, tombola_error *error);
tombola_status tb_tokens_check(const char *name, tombola_tokens tokens, uint32_t vocab_size,
                               uint32_t *id_limit, tombola_error *error);

/* As tb_settings_check, for settings whose lists have passed it. */
tombola_status tb_settings_check_scalars(const tombola_settings *settings, tombola_error *error);

/* NULL if there is none of this name, and then the error suggests the one that may be meant. */
const tb_setting *tb_find_setting(const char *name, tombola_error *error);

/* Our name for a setting that is misspelt, or has another engine's name; otherwise NULL. */
const char *tb_setting_meant_by(const char *name);

#endif
