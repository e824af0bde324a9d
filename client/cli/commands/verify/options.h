/* The flags of `tombola verify`. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_OPTIONS_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_VERIFY_OPTIONS_H

#include "tombola/types.h"

/* A number for each draft. */
typedef struct tb_draft_list {
  bool is_given;
  uint32_t count;
  int32_t items[TOMBOLA_MAX_DRAFTS];
} tb_draft_list;

typedef struct tb_verify_options {
  const char *draft, *draft_tensor;
  tb_draft_list tokens, parents;
  bool rule_is_given;
} tb_verify_options;

#endif
