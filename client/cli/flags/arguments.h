/* The arguments of a command: the program's own flags, and one for each setting. */
#ifndef TOMBOLA_CLIENT_CLI_FLAGS_ARGUMENTS_H
#define TOMBOLA_CLIENT_CLI_FLAGS_ARGUMENTS_H

#include "client/cli/catalog/catalog_file.h"
#include "client/cli/command.h"
#include "tombola/tombola.h"

/* The values of a flag that may be repeated. */
typedef struct tb_texts {
  const char **items;
  size_t count, capacity;
} tb_texts;

/* The values of a flag that takes a list, such as "1,2,3". */
typedef struct tb_numbers {
  bool is_given;
  int32_t *items;
  uint32_t count;
  size_t capacity;
} tb_numbers;

typedef enum tb_workload_kind { TB_PLAIN, TB_SPECULATIVE, TB_BEAM } tb_workload_kind;

typedef struct tb_load_options {
  tb_numbers concurrency, rate;
  double duration_s, warm_up_s;

  tb_workload_kind workload;
  uint64_t in_flight, batch, length, prompt_length, drafts, agreement_percent;
  uint64_t vocab_size;
  tombola_dtype dtype;

  bool check, progress;
  uint64_t max_errors, max_p99_us;
  const char *svg_path;
} tb_load_options;

typedef struct tb_verify_options {
  const char *draft, *draft_tensor;
  tb_numbers tokens, parents;
} tb_verify_options;

typedef struct tb_arguments {
  struct tb_flag *flags; /* all that the command takes; the last has no `help` */
  bool help;             /* if so, the rest may be incomplete */
  bool json;
  const char *path, *tensor, *tokenizer;

  tombola_settings settings;
  tb_numbers prompt;
  const char *trie, *filter;
  bool map_trie;
  tb_texts excluded, exclude_files;

  tombola_options options;
  bool spawn_server;
  double timeout_s;

  uint64_t draws, shards; /* 0 if not given */
  bool explain;
  double duration_s;
  tb_load_options load;
  tb_verify_options verify;
  tb_numbers score_tokens;

  tb_catalog_options catalog;
  tb_numbers offsets, end_tokens;
  const char *added; /* this and the next two are the changes to a trie */
  tb_texts removed, remove_files;
  const char *output, *name; /* of a trie */
} tb_arguments;

static inline tombola_trie_access tb_trie_access(const tb_arguments *arguments) {
  return arguments->map_trie ? TOMBOLA_TRIE_MAP : TOMBOLA_TRIE_COPY;
}

#endif
