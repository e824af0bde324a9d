#include "client/cli/flags/flags.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/setup/shards.h"

enum { MAX_THREADS = 1024, MAX_DEVICE = 1023, MAX_DURATION_S = 3600 };

static tb_exit take_timeout(tb_arguments *arguments, tb_flag *flag, const char *value) {
  TB_OR_EXIT(tb_take_seconds(arguments, flag, value));
  arguments->options.timeout_ms = (uint32_t)ceil(arguments->timeout_s * 1000);
  return TB_EXIT_OK;
}

static tb_exit take_ban_item(tb_arguments *arguments, tb_flag *flag, const char *item) {
  flag = tb_flag_named(arguments, strchr(item, ':') ? "banned-ranges" : "banned-tokens");
  return tb_take_setting(arguments, flag, item);
}

static tb_exit take_ban(tb_arguments *arguments, tb_flag *flag, const char *value) {
  return tb_take_items(arguments, flag, value, take_ban_item);
}

static tb_exit take_vocab(tb_arguments *arguments, tb_flag *flag, const char *value) {
  tb_catalog_options *catalog = &arguments->catalog;
  if (catalog->vocab_count == TB_MAX_VOCAB_FILES) {
    return TB_MISUSED("--%s is given more than %d times", flag->name, TB_MAX_VOCAB_FILES);
  }
  catalog->vocab[catalog->vocab_count++] = value;
  return TB_EXIT_OK;
}

static bool has_address(const tb_arguments *arguments) { return arguments->options.address; }

static bool has_server(const tb_arguments *arguments) {
  return arguments->options.address || arguments->spawn_server;
}

static bool has_trie(const tb_arguments *arguments) { return arguments->trie; }
static bool has_file(const tb_arguments *arguments) { return arguments->path; }

static const tb_need address = {"--server", has_address};
static const tb_need server = {"--server or --spawn-server", has_server};
static const tb_need trie = {"--trie", has_trie};
static const tb_need file = {"a logits file", has_file};

#define FOR(group) .only_for = TB_TAKES_##group
#define CREDENTIAL FOR(SERVER), .need = &address
#define SWITCH(field) TB_FLAG_INTO(field, switch)
#define TEXT(field) TB_FLAG_INTO(field, text)
#define TOKEN_LIST(field) \
  TB_FLAG_WITHIN(field, numbers, 0, TOMBOLA_MAX_VOCAB_SIZE - 1), .is_sweep = true
#define MAP_HELP "Map the trie's file in place of copying it; nothing may then write to it"

static const tb_flag own_flags[] = {
    {"draws", "N", "Draw each row N times, with seeds S, S+1, ..., and count the tokens",
     TB_FLAG_COUNT(draws, 1, INT64_MAX), FOR(DRAWS)},
    {"explain", NULL, "Show how many tokens, and how much mass, each stage leaves", SWITCH(explain),
     FOR(DRAWS)},
    {"shards", "N", "Split each row among N shards, which exchange digests",
     TB_FLAG_COUNT(shards, 1, TB_MAX_SHARDS), FOR(SHARDS)},
    {"duration", "SECONDS", "How long to measure, over all rows", .fallback = "1",
     TB_FLAG_WITHIN(duration_s, seconds, 1, MAX_DURATION_S), FOR(DURATION)},
    {"output", "FILE", "Where to write the trie; also -o", TEXT(output), FOR(CATALOG)},
    {"vocab", "FILE",
     "Token names, from a tokenizer.json, vocab.json or added_tokens.json; may be repeated",
     .take = take_vocab, FOR(CATALOG)},
    {"offsets", "N,N,...", "The items are codes; add these, one for each level, to make token ids",
     TOKEN_LIST(offsets), FOR(CATALOG)},
    {"end-token", "ID,...", "End each item with these, so that none is a prefix of another",
     TOKEN_LIST(end_tokens), FOR(CATALOG)},
    {"pad-token", "ID", "Remove this, such as -1, from the end of each item",
     TB_FLAG_WITHIN(catalog.pad_token, integer, -INT32_MAX, INT32_MAX), FOR(CATALOG)},
    {"tokens", "COLUMN", "The key or heading of the tokens, or their columns from 1: 2, 2-4 or 2-",
     TEXT(catalog.tokens), FOR(CATALOG)},
    {"id", "COLUMN", "Likewise for the items' ids; 'none' numbers the items from 0",
     TEXT(catalog.id), FOR(CATALOG)},
    {"delimiter", "CHARACTER", "What separates a table's cells; 'tab' is a tab",
     TEXT(catalog.delimiter), FOR(CATALOG)},
    {"header", "auto|yes|no", "Whether a table's first line is its headings",
     TB_FLAG_INTO(catalog.header, choice), FOR(CATALOG)},
    {"skip", "N", "Ignore the first N lines", TB_FLAG_COUNT(catalog.skip, 0, INT64_MAX),
     FOR(CATALOG)},
    {"map-trie", NULL, MAP_HELP, SWITCH(map_trie), FOR(TRIE_FILE)},
    {"name", "NAME", "The trie's name (default the file's, without its extension)", TEXT(name),
     FOR(NAME)},
    {"json", NULL, "Print one JSON object a line", SWITCH(json), FOR(OUTPUT)},
    {"tokenizer", "FILE", "Show tokens as text, from a tokenizer.json or vocab.json",
     TEXT(tokenizer), FOR(TOKENIZER)},
    {"tensor", "NAME", "The tensor to read, when a .safetensors file has several", TEXT(tensor),
     .need = &file},
    {"prompt", "ID,ID,...", "The tokens before the first draw, which penalties and n-grams see",
     TB_FLAG_WITHIN(prompt, numbers, 0, TOMBOLA_MAX_VOCAB_SIZE - 1)},
    {"ban", "ID,BEGIN:END,...", "Forbid these tokens and half-open ranges", .take = take_ban},
    {"trie", "FILE", "Produce only the items of this index, from 'tombola trie build'", TEXT(trie)},
    {"map-trie", NULL, MAP_HELP, SWITCH(map_trie), .need = &trie},
    {"filter", "FILE",
     "Allow only the trie's items listed here, with an id and perhaps a boost on each line",
     TB_FLAG_INTO(filter, only_text), .need = &trie},
    {"exclude", "ITEM", "Leave out the trie's item of this id; may be repeated",
     TB_FLAG_INTO(excluded, texts), .need = &trie},
    {"exclude-file", "FILE", "Likewise for each line of this file",
     TB_FLAG_INTO(exclude_files, texts), .need = &trie},
    {"server", "ADDRESS", "Use the tombolad at HOST:PORT or unix:PATH; commas separate replicas",
     TEXT(options.address), FOR(SERVER)},
    {"timeout", "SECONDS", "How long to wait for the server (default 5 to connect, 60 a step)",
     .take = take_timeout, .offset = offsetof(tb_arguments, timeout_s), .lowest = 1,
     .highest = MAX_DURATION_S, FOR(SERVER), .need = &server},
    {"no-failover", NULL, "Fail when the server is lost, and do not look for another",
     SWITCH(options.no_failover), FOR(SERVER), .need = &server},
    {"tls", NULL, "Reach the server over TLS; the other --tls flags imply it", SWITCH(options.tls),
     CREDENTIAL},
    {"tls-ca", "FILE", "PEM certificates that may sign the server's (default the system's)",
     TEXT(options.tls_ca_file), CREDENTIAL},
    {"tls-cert", "FILE", "This client's PEM certificate", TEXT(options.tls_certificate_file),
     CREDENTIAL},
    {"tls-key", "FILE", "Its PEM key", TEXT(options.tls_key_file), CREDENTIAL},
    {"tls-server-name", "NAME", "The name on the server's certificate, if not the address's",
     TEXT(options.tls_server_name), CREDENTIAL},
    {"token-file", "FILE", "Send the server the bearer token in this file",
     TEXT(options.token_file), CREDENTIAL},
    {"trusted-network", NULL, "Let the token travel to another host without TLS",
     SWITCH(options.trusted_network), CREDENTIAL},
    {"spawn-server", NULL, "Draw in a private tombolad, which ends with this command",
     SWITCH(spawn_server)},
    {"transport", "inline|shm|cuda",
     "How logits reach a server: in requests, shared memory or CUDA IPC",
     TB_FLAG_INTO(options.transport, choice)},
    {"backend", "auto|portable|avx2|avx512|cuda", "The instruction set; all give the same tokens",
     TB_FLAG_INTO(options.backend, choice)},
    {"device", "N", "The GPU of --backend cuda or --transport cuda (default 0)",
     TB_FLAG_INTO(options.device, integer), .highest = MAX_DEVICE},
    {"threads", "N", "The most threads for a batch (default one a CPU, up to 16)",
     TB_FLAG_INTO(options.threads, integer), .highest = MAX_THREADS},
    {"help", NULL, "Print this help", SWITCH(help), FOR(OUTPUT)},
};
enum { OWN_FLAG_COUNT = sizeof own_flags / sizeof *own_flags };

static tb_flag flag_for(const tombola_setting_info *setting) {
  tb_flag flag = {.syntax = setting->syntax,
                  .help = setting->help,
                  .take = tb_take_setting,
                  .setting = setting};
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

bool tb_flag_is_boolean(const tb_flag *flag) {
  return flag->syntax && !strcmp(flag->syntax, "true|false");
}

/* 0 for a setting that every draw reads. */
static unsigned group_of_setting(const char *name) {
  if (strstr(name, "draft-") || !strcmp(name, "rule") || !strcmp(name, "acceptance-threshold"))
    return TB_TAKES_DRAFTS;
  const bool is_for_search = !strcmp(name, "length-penalty") || !strcmp(name, "early-stopping") ||
                             (!strncmp(name, "beam-", 5) && strcmp(name, "beam-width") != 0);
  return is_for_search ? TB_TAKES_SEARCH : 0;
}

tb_exit tb_refuse_settings(const tb_arguments *arguments, unsigned group, const char *reason) {
  for (const tb_flag *flag = arguments->flags; flag->help; flag++)
    if (flag->given && group_of_setting(flag->name) & group)
      return TB_MISUSED("--%s %s", flag->name, reason);
  return TB_EXIT_OK;
}
