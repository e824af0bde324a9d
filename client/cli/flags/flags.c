#include "client/cli/flags/flags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/job/ranks.h"

enum { MAX_THREADS = 1024, MAX_DEVICE = 1023, MAX_DURATION_S = 3600 };

static void *field_of(const tb_flag_target *target, const tb_flag *flag) {
  return (char *)target->arguments + flag->offset;
}

tb_exit tb_take_switch(tb_flag_target *target, tb_flag *flag, const char *value) {
  (void)value;
  *(bool *)field_of(target, flag) = true;
  return TB_EXIT_OK;
}

tb_exit tb_take_text(tb_flag_target *target, tb_flag *flag, const char *value) {
  if (!*value) return TB_MISUSED("--%s is empty; it takes %s", flag->name, flag->syntax);
  *(const char **)field_of(target, flag) = value;
  return TB_EXIT_OK;
}

static tb_exit parse_count(const tb_flag *flag, const char *text, uint64_t lowest, uint64_t highest,
                           uint64_t *count) {
  char *end = NULL;
  errno = 0;
  *count = strtoull(text, &end, 10);
  if (isdigit((uint8_t)*text) && !*end && !errno && *count >= lowest && *count <= highest) {
    return TB_EXIT_OK;
  }
  return TB_MISUSED("--%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64, flag->name,
                    text, lowest, highest);
}

tb_exit tb_take_count(tb_flag_target *target, tb_flag *flag, const char *value) {
  return parse_count(flag, value, flag->lowest, flag->highest, field_of(target, flag));
}

static tb_exit take_threads(tb_flag_target *target, tb_flag *flag, const char *value) {
  uint64_t threads = 0;
  TB_OR_EXIT(parse_count(flag, value, 0, MAX_THREADS, &threads));
  target->arguments->options.threads = (uint32_t)threads;
  return TB_EXIT_OK;
}

tb_exit tb_take_seconds(tb_flag_target *target, tb_flag *flag, const char *value) {
  char *end = NULL;
  const double seconds = strtod(value, &end);
  *(double *)field_of(target, flag) = seconds;
  const bool is_enough = flag->lowest ? seconds > 0 : seconds >= 0;
  if (*value && !*end && is_enough && seconds <= (double)flag->highest) return TB_EXIT_OK;
  return TB_MISUSED("--%s: '%s' is not a number of seconds %s 0 and up to %" PRIu64, flag->name,
                    value, flag->lowest ? "above" : "from", flag->highest);
}

static tb_exit take_timeout(tb_flag_target *target, tb_flag *flag, const char *value) {
  TB_OR_EXIT(tb_take_seconds(target, flag, value));
  target->arguments->options.timeout_ms = (uint32_t)ceil(target->arguments->timeout_s * 1000);
  return TB_EXIT_OK;
}

tb_exit tb_take_choice(tb_flag_target *target, tb_flag *flag, const char *value) {
  unsigned *choice = field_of(target, flag);
  *choice = 0;
  for (const char *name = flag->syntax; *name; ++*choice) {
    const size_t length = strcspn(name, "|");
    if (length == strlen(value) && !strncmp(name, value, length)) return TB_EXIT_OK;
    name += length + (name[length] == '|');
  }
  return TB_MISUSED("--%s: '%s' is not one of %s", flag->name, value, flag->syntax);
}

static tb_exit take_backend(tb_flag_target *target, tb_flag *flag, const char *value) {
  for (tombola_backend backend = 0; tombola_backend_name(backend); backend++) {
    target->arguments->options.backend = backend;
    if (!strcmp(value, tombola_backend_name(backend))) return TB_EXIT_OK;
  }
  return TB_MISUSED("--%s: '%s' is not one of %s", flag->name, value, flag->syntax);
}

static tb_exit take_transport(tb_flag_target *target, tb_flag *flag, const char *value) {
  static const char *const names[] = {"inline", "shm", "cuda"};
  for (tombola_transport transport = 0; transport <= TOMBOLA_TRANSPORT_CUDA; transport++) {
    target->arguments->options.transport = transport;
    if (!strcmp(value, names[transport])) return TB_EXIT_OK;
  }
  return TB_MISUSED("--%s: '%s' is not one of %s", flag->name, value, flag->syntax);
}

static tb_exit take_device(tb_flag_target *target, tb_flag *flag, const char *value) {
  uint64_t device = 0;
  TB_OR_EXIT(parse_count(flag, value, 0, MAX_DEVICE, &device));
  target->arguments->options.device = (int32_t)device;
  return TB_EXIT_OK;
}

/* Hands each item of a list such as "1,2,3" or "[1, 2, 3]" to `take_item`. */
static tb_exit take_items(tb_flag_target *target, tb_flag *flag, const char *value,
                          tb_exit (*take_item)(tb_flag_target *, tb_flag *, const char *)) {
  static const char separators[] = ",[] \t\r\n";
  char *copy = tb_must(strdup(value)), *rest = NULL;
  tb_exit status = TB_EXIT_OK;
  for (const char *item = strtok_r(copy, separators, &rest); item && !status;
       item = strtok_r(NULL, separators, &rest)) {
    status = take_item(target, flag, item);
  }
  free(copy);
  return status;
}

static tb_exit take_level(tb_flag_target *target, tb_flag *flag, const char *item) {
  tb_levels *levels = field_of(target, flag);
  if (levels->count == TB_MOST_LEVELS) {
    return TB_MISUSED("--%s takes at most %d values", flag->name, TB_MOST_LEVELS);
  }
  return parse_count(flag, item, flag->lowest, flag->highest, &levels->items[levels->count++]);
}

tb_exit tb_take_levels(tb_flag_target *target, tb_flag *flag, const char *value) {
  tb_levels *levels = field_of(target, flag);
  levels->count = 0;
  TB_OR_EXIT(take_items(target, flag, value, take_level));
  if (!levels->count) return TB_MISUSED("--%s is empty; it takes %s", flag->name, flag->syntax);
  return TB_EXIT_OK;
}

static tb_exit take_draft(tb_flag_target *target, tb_flag *flag, const char *item) {
  tb_draft_list *list = field_of(target, flag);
  if (list->count == TOMBOLA_MAX_DRAFTS) {
    return TB_MISUSED("--%s takes at most %d values", flag->name, TOMBOLA_MAX_DRAFTS);
  }
  const bool is_none = !strcmp(item, "-1");
  uint64_t value = 0;
  if (!is_none) TB_OR_EXIT(parse_count(flag, item, 0, TOMBOLA_MAX_VOCAB_SIZE - 1, &value));
  list->items[list->count++] = is_none ? -1 : (int32_t)value;
  return TB_EXIT_OK;
}

tb_exit tb_take_drafts(tb_flag_target *target, tb_flag *flag, const char *value) {
  ((tb_draft_list *)field_of(target, flag))->is_given = true;
  return take_items(target, flag, value, take_draft);
}

static tb_exit take_prompt_token(tb_flag_target *target, tb_flag *flag, const char *item) {
  uint64_t token = 0;
  TB_OR_EXIT(parse_count(flag, item, 0, TOMBOLA_MAX_VOCAB_SIZE - 1, &token));
  target->arguments->prompt[target->arguments->prompt_count++] = (int32_t)token;
  return TB_EXIT_OK;
}

static tb_exit take_prompt(tb_flag_target *target, tb_flag *flag, const char *value) {
  tb_arguments *arguments = target->arguments;
  const size_t most = arguments->prompt_count + strlen(value) / 2 + 1;
  arguments->prompt = tb_must(reallocarray(arguments->prompt, most, sizeof *arguments->prompt));
  return take_items(target, flag, value, take_prompt_token);
}

/* A list that is given again grows, since dropping a ban would go unseen. Other values replace. */
static tb_exit take_setting(tb_flag_target *target, tb_flag *flag, const char *value) {
  target->arguments->verify.rule_is_given |= !strcmp(flag->name, "rule");
  const bool grows = strstr(flag->syntax, "...") && flag->given && *flag->given;
  const char *separator = strchr(flag->syntax, ';') ? ";" : ",";
  if (!grows || !*value) separator = "";
  char *text = NULL;
  if (asprintf(&text, "%s%s%s", grows ? flag->given : "", separator, value) < 0) text = NULL;
  free(flag->given);
  flag->given = tb_must(text);
  return TB_EXIT_OK;
}

static tb_exit take_ban_item(tb_flag_target *target, tb_flag *flag, const char *item) {
  const char *name = strchr(item, ':') ? "banned-ranges" : "banned-tokens";
  for (flag = target->flags; strcmp(flag->name, name) != 0;) flag++;
  return take_setting(target, flag, item);
}

static tb_exit take_ban(tb_flag_target *target, tb_flag *flag, const char *value) {
  return take_items(target, flag, value, take_ban_item);
}

static tb_exit take_vocab(tb_flag_target *target, tb_flag *flag, const char *value) {
  tb_catalog_options *catalog = &target->arguments->catalog;
  if (catalog->vocab_count == TB_MAX_VOCAB_FILES) {
    return TB_MISUSED("--%s is given more than %d times", flag->name, TB_MAX_VOCAB_FILES);
  }
  catalog->vocab[catalog->vocab_count++] = value;
  return TB_EXIT_OK;
}

static tb_exit take_skip(tb_flag_target *target, tb_flag *flag, const char *value) {
  return parse_count(flag, value, 0, INT64_MAX, &target->arguments->catalog.skip);
}

static tb_exit take_end_token(tb_flag_target *target, tb_flag *flag, const char *value) {
  uint64_t token = 0;
  TB_OR_EXIT(parse_count(flag, value, 0, TOMBOLA_MAX_VOCAB_SIZE - 1, &token));
  target->arguments->has_end_token = true;
  target->arguments->end_token = (int32_t)token;
  return TB_EXIT_OK;
}

static tb_exit take_pad_token(tb_flag_target *target, tb_flag *flag, const char *value) {
  const bool negative = *value == '-';
  uint64_t size = 0;
  TB_OR_EXIT(parse_count(flag, value + negative, 0, INT32_MAX, &size));
  target->arguments->catalog.has_pad_token = true;
  target->arguments->catalog.pad_token = negative ? -(int32_t)size : (int32_t)size;
  return TB_EXIT_OK;
}

#define FOR(group) .only_for = TB_TAKES_##group
static tb_exit take_exclude(tb_flag_target *target, tb_flag *flag, const char *value) {
  (void)flag;
  tb_arguments *arguments = target->arguments;
  arguments->excluded = (const char **)tb_must(
      reallocarray((void *)arguments->excluded, arguments->excluded_count + 1, sizeof value));
  arguments->excluded[arguments->excluded_count++] = value;
  return TB_EXIT_OK;
}

#define SWITCH(field) TB_FLAG_INTO(field, switch)
#define TEXT(field) TB_FLAG_INTO(field, text)

static const tb_flag own_flags[] = {
    {"draws", "N", "Draw each row N times, with seeds S, S+1, ..., and count the tokens",
     TB_FLAG_COUNT(draws, 1, INT64_MAX), .only_for = TB_TAKES_DRAWS},
    {"shards", "N", "Split each row among N ranks, which exchange digests",
     TB_FLAG_COUNT(shards, 1, TB_MAX_SHARDS), .only_for = TB_TAKES_SHARDS},
    {"duration", "SECONDS", "How long to measure, over all rows (default 1)",
     TB_FLAG_SECONDS(duration_s, 1, MAX_DURATION_S), .only_for = TB_TAKES_DURATION},
    {"output", "FILE", "Where to write the trie; also -o", TEXT(output), FOR(CATALOG)},
    {"vocab", "FILE",
     "Token names, from a tokenizer.json, vocab.json or added_tokens.json; may be repeated",
     .take = take_vocab, FOR(CATALOG)},
    {"end-token", "ID", "End each item with this, so that none is a prefix of another",
     .take = take_end_token, FOR(CATALOG)},
    {"pad-token", "ID", "Remove this, such as -1, from the end of each item",
     .take = take_pad_token, FOR(CATALOG)},
    {"tokens", "COLUMN", "The key or heading of the tokens, or their columns from 1: 2, 2-4 or 2-",
     TEXT(catalog.tokens), FOR(CATALOG)},
    {"id", "COLUMN", "Likewise for the items' ids; 'none' numbers the items from 0",
     TEXT(catalog.id), FOR(CATALOG)},
    {"delimiter", "CHARACTER", "What separates a table's cells; 'tab' is a tab",
     TEXT(catalog.delimiter), FOR(CATALOG)},
    {"skip", "N", "Ignore the first N lines", .take = take_skip, FOR(CATALOG)},
    {"name", "NAME", "The trie's name (default the file's, without its extension)", TEXT(name),
     FOR(NAME)},
    {"json", NULL, "Print one JSON object a line", SWITCH(json), FOR(OUTPUT)},
    {"tokenizer", "FILE", "Show tokens as text, from a tokenizer.json or vocab.json",
     TEXT(tokenizer)},
    {"tensor", "NAME", "The tensor to read, when a .safetensors file has several", TEXT(tensor)},
    {"prompt", "ID,ID,...", "The tokens before the first draw, which penalties and n-grams see",
     .take = take_prompt},
    {"ban", "ID,BEGIN:END,...", "Forbid these tokens and half-open ranges", .take = take_ban},
    {"trie", "FILE", "Produce only the items of this index, from 'tombola trie build'", TEXT(trie)},
    {"exclude", "ITEM", "Leave out the trie's item of this id; may be repeated",
     .take = take_exclude},
    {"exclude-file", "FILE", "Likewise for each line of this file", TEXT(exclude_file)},
    {"server", "ADDRESS", "Use the tombolad at HOST:PORT or unix:PATH; commas separate replicas",
     TEXT(options.address), FOR(SERVER)},
    {"timeout", "SECONDS", "How long to wait for the server (default 5 to connect, 60 a step)",
     .take = take_timeout, .offset = offsetof(tb_arguments, timeout_s), .lowest = 1,
     .highest = MAX_DURATION_S, FOR(SERVER)},
    {"no-failover", NULL, "Fail when the server is lost, and do not look for another",
     SWITCH(options.no_failover), FOR(SERVER)},
    {"tls", NULL, "Reach the server over TLS; the other --tls flags imply it", SWITCH(options.tls),
     FOR(SERVER)},
    {"tls-ca", "FILE", "PEM certificates that may sign the server's (default the system's)",
     TEXT(options.tls_ca_file), FOR(SERVER)},
    {"tls-cert", "FILE", "This client's PEM certificate", TEXT(options.tls_certificate_file),
     FOR(SERVER)},
    {"tls-key", "FILE", "Its PEM key", TEXT(options.tls_key_file), FOR(SERVER)},
    {"tls-server-name", "NAME", "The name on the server's certificate, if not the address's",
     TEXT(options.tls_server_name), FOR(SERVER)},
    {"token-file", "FILE", "Send the server the bearer token in this file",
     TEXT(options.token_file), FOR(SERVER)},
    {"trusted-network", NULL, "Let the token travel to another host without TLS",
     SWITCH(options.trusted_network), FOR(SERVER)},
    {"spawn-server", NULL, "Draw in a private tombolad, which ends with this command",
     SWITCH(spawn_server)},
    {"transport", "inline|shm|cuda",
     "How logits reach a server: in requests, shared memory or CUDA IPC", .take = take_transport},
    {"backend", "auto|portable|avx2|avx512|cuda", "The instruction set; all give the same tokens",
     .take = take_backend},
    {"device", "N", "The GPU of --backend cuda or --transport cuda (default 0)",
     .take = take_device},
    {"threads", "N", "The most threads for a batch (default one a CPU, up to 16)",
     .take = take_threads},
    {"help", NULL, "Print this help", SWITCH(help), FOR(OUTPUT)},
};
enum { OWN_FLAG_COUNT = sizeof own_flags / sizeof *own_flags };

static tb_flag flag_for(const tombola_setting_info *setting) {
  tb_flag flag = {
      .syntax = setting->syntax, .help = setting->help, .take = take_setting, .setting = setting};
  (void)snprintf(flag.name, sizeof flag.name, "%s", setting->name);
  for (char *at = strchr(flag.name, '_'); at; at = strchr(at, '_')) *at = '-';
  return flag;
}

tb_flag *tb_flags_new(const tb_command *command) {
  const unsigned takes =
      command->takes | TB_TAKES_OUTPUT | (command->draw ? TB_TAKES_SERVER | TB_TAKES_SETTINGS : 0);
  size_t setting_count = 0;
  while (takes & TB_TAKES_SETTINGS && tombola_setting_at(setting_count)) setting_count++;
  size_t special_count = 0;
  while (command->flags && command->flags[special_count].help) special_count++;
  const size_t most = special_count + OWN_FLAG_COUNT + setting_count;
  tb_flag *flags = tb_must(calloc(most + 1, sizeof *flags));
  tb_flag *next = flags;
  for (size_t i = 0; i < special_count; i++) *next++ = command->flags[i];
  for (size_t i = 0; i < OWN_FLAG_COUNT; i++) {
    const unsigned group = own_flags[i].only_for ? own_flags[i].only_for : TB_TAKES_SETTINGS;
    if (group & takes) *next++ = own_flags[i];
  }
  for (size_t i = 0; i < setting_count; i++) *next++ = flag_for(tombola_setting_at(i));
  return flags;
}

void tb_flags_free(tb_flag *flags) {
  for (tb_flag *flag = flags; flag->help; flag++) free(flag->given);
  free(flags);
}

bool tb_flag_is_boolean(const tb_flag *flag) {
  return flag->syntax && !strcmp(flag->syntax, "true|false");
}

tb_exit tb_flags_apply(const tb_flag *flags, tombola_settings *settings) {
  tombola_error error;
  for (const tb_flag *flag = flags; flag->help; flag++) {
    if (flag->given && tombola_settings_set(settings, flag->setting->name, flag->given, &error)) {
      return TB_MISUSED("--%s: %s", flag->name, error.message);
    }
  }
  return tombola_settings_check(settings, &error) ? TB_MISUSED("%s", error.message) : TB_EXIT_OK;
}
