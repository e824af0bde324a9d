/* `tombola trie ...`: builds, describes and lists tries, and manages a server's. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/flags/values.h"
#include "client/cli/print/json.h"
#include "client/cli/setup/filter_file.h"
#include "client/cli/setup/id_list.h"
#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/trie/file.h"
#include "core/trie/item_ids.h"

/* ---- Printing ------------------------------------------------------------------------------ */

static json_t *json_of(const tombola_trie_info *info) {
  return tb_must(json_pack("{sIsIsIsssIsIsIsI}", "items", (json_int_t)info->items, "sequences",
                           (json_int_t)info->sequences, "bytes", (json_int_t)info->bytes, "hash",
                           info->hash, "id_limit", (json_int_t)info->id_limit, "min_length",
                           (json_int_t)info->min_length, "max_length", (json_int_t)info->max_length,
                           "max_fan_out", (json_int_t)info->max_fan_out));
}

static void print_summary(const tb_arguments *arguments, const char *name,
                          const tombola_trie_info *info) {
  if (arguments->json) {
    json_t *line = json_of(info);
    if (name) tb_json_set(line, "name", tb_json_string(name));
    tb_json_write(line);
    return;
  }
  if (name) tb_text_write(tb_span_of(name), TB_TEXT_PROSE, stdout);
  printf("%s%" PRIu64 " items, %" PRIu64 " sequences, %" PRIu64 " bytes, hash %s\n",
         name ? ": " : "", info->items, info->sequences, info->bytes, info->hash);
}

static void print_filter(const tb_arguments *arguments, const char *name,
                         const tombola_filter_info *info) {
  if (arguments->json) {
    json_t *line = tb_must(json_pack("{sIsIsssssb}", "items", (json_int_t)info->items, "bytes",
                                     (json_int_t)info->bytes, "hash", info->hash, "trie",
                                     info->trie, "has_boosts", info->has_boosts));
    if (name) tb_json_set(line, "name", tb_json_string(name));
    tb_json_write(line);
    return;
  }
  if (name) tb_text_write(tb_span_of(name), TB_TEXT_PROSE, stdout);
  printf("%sa filter of %" PRIu64 " items%s, %" PRIu64 " bytes, hash %s, for trie %s\n",
         name ? ": " : "", info->items, info->has_boosts ? " with boosts" : "", info->bytes,
         info->hash, info->trie);
}

static void write_item(const char *id, tombola_tokens tokens, FILE *out) {
  fputc('"', out);
  tb_text_write(tb_span_of(id), TB_TEXT_QUOTED, out);
  fputs("\":", out);
  for (size_t i = 0; i < tokens.count; i++) fprintf(out, " %" PRId32, tokens.ids[i]);
  fputc('\n', out);
}

/* Shows how the file was understood, so that a misread can be seen. */
static void note_reading(const tb_arguments *arguments, const tb_catalog_file *catalog) {
  const tombola_trie_source *source = &catalog->source;
  fprintf(stderr, "tombola: the first item%s is ",
          arguments->offsets.count ? ", before its offsets," : "");
  write_item(source->ids ? *source->ids : "0",
             (tombola_tokens){source->tokens, source->starts ? source->starts[1] : source->length},
             stderr);
  if (arguments->catalog.vocab_count && !catalog->has_names)
    tb_note("--vocab has no effect: the file has token ids, and no names");
}

/* ---- Files --------------------------------------------------------------------------------- */

enum { REPORT_EVERY_NS = 2000000000 };

typedef struct progress {
  const char *stage;
  int64_t reported_ns;
} progress;

/* A short build says nothing. */
static void show_progress(void *context, double done) {
  progress *shown = context;
  if (tb_now_ns() - shown->reported_ns < REPORT_EVERY_NS) return;
  shown->reported_ns = tb_now_ns();
  tb_note("%s: %.0f%%", shown->stage, 100 * done);
}

static bool is_same_file(const char *one, const char *other) {
  struct stat first, second;
  return !stat(one, &first) && !stat(other, &second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

/* The source's offsets and end tokens come from the flags. */
static tombola_status read_catalog(const tb_arguments *arguments, const char *path, progress *shown,
                                   tb_catalog_file *catalog, tombola_error *error) {
  tb_catalog_options options = arguments->catalog;
  options.has_pad_token = tb_flag_named(arguments, "pad-token")->is_used;
  options.progress = show_progress;
  options.progress_context = shown;
  const tombola_status status = tb_catalog_file_open(path, &options, catalog, error);
  if (*catalog->reading) tb_note("%s", catalog->reading);
  TB_TRY(status);
  if (arguments->offsets.count && catalog->has_names)
    return TB_INVALID(error, "--offsets is for codes, and token names have ids of their own");
  note_reading(arguments, catalog);
  catalog->source.offsets = (tombola_tokens){arguments->offsets.items, arguments->offsets.count};
  catalog->source.end_tokens =
      (tombola_tokens){arguments->end_tokens.items, arguments->end_tokens.count};
  return TOMBOLA_OK;
}

/* A table's index column starts from 0 again, and would give new items the ids of old ones. */
static tombola_status check_numbering(const tombola_trie *old, const tombola_trie_source *added,
                                      tombola_items removed, tombola_error *error) {
  if (!added->ids || !tombola_trie_contains(old, "0", NULL)) return TOMBOLA_OK;
  for (size_t i = 0; i < added->count; i++)
    if (tb_id_as_number(added->ids[i]) != i) return TOMBOLA_OK;
  for (size_t i = 0; i < removed.count; i++)
    if (!strcmp(removed.ids[i], "0")) return TOMBOLA_OK;
  return TB_INVALID(error,
                    "its ids count from 0, as the trie's do; give --id none to number the items "
                    "on, or name the column with --id");
}

/* Builds a trie from the items at `path`. With an old trie they are additions, and `path` may be
 * NULL. */
static tb_exit build_from(const tb_arguments *arguments, const char *path, const tombola_trie *old,
                          tombola_items removed, tombola_trie **trie) {
  progress shown = {"reading", tb_now_ns()};
  tb_catalog_file catalog = {.source = TOMBOLA_TRIE_SOURCE_INIT};
  tombola_error error;
  tombola_status unread =
      path ? read_catalog(arguments, path, &shown, &catalog, &error) : TOMBOLA_OK;
  if (!unread && old && !arguments->catalog.id)
    unread = check_numbering(old, &catalog.source, removed, &error);
  shown.stage = "building";
  catalog.source.progress = show_progress;
  catalog.source.progress_context = &shown;
  const bool failed =
      unread || (old ? tombola_trie_update(old, &catalog.source, removed, trie, &error)
                     : tombola_trie_build(&catalog.source, trie, &error));
  if (failed)
    tb_note("%s: %s%s", unread ? path : arguments->path, error.message,
            strstr(error.message, "an end token") ? " (--end-token)" : "");
  if (unread && catalog.may_be_plain_text)
    tb_note(
        "plain text must be tokenized, by the model's tokenizer. In Python: "
        "tombola.Trie.build(names, tokenizer=tokenizer, end_token=tokenizer.eos_token_id)"
        ".save(path)");
  tb_catalog_file_close(&catalog);
  return failed ? TB_EXIT_FAILED : TB_EXIT_OK;
}

static tb_exit build_and_save(const tb_arguments *arguments, const char *path,
                              const tombola_trie *old, tombola_items removed) {
  if (!arguments->output) return TB_MISUSED("give the file to write, with -o");
  bool overwrites = path && is_same_file(arguments->output, path);
  for (size_t i = 0; i < arguments->catalog.vocab_count; i++)
    overwrites |= is_same_file(arguments->output, arguments->catalog.vocab[i]);
  for (size_t i = 0; i < arguments->remove_files.count; i++)
    overwrites |= is_same_file(arguments->output, arguments->remove_files.items[i]);
  if (overwrites) return TB_MISUSED("-o %s would overwrite an input", arguments->output);
  tombola_trie *trie = NULL;
  TB_OR_EXIT(build_from(arguments, path, old, removed, &trie));
  tombola_error error;
  const tombola_status status = tombola_trie_save(trie, arguments->output, &error);
  if (!status) print_summary(arguments, NULL, tombola_trie_describe(trie));
  tombola_trie_free(trie);
  return tb_exit_for(status, &error);
}

static tb_exit build(const tb_arguments *arguments) {
  return build_and_save(arguments, arguments->path, NULL, (tombola_items){0});
}

static void print_levels(const tombola_trie *trie) {
  const tombola_trie_info *info = tombola_trie_describe(trie);
  printf("%.1f bytes an item; %" PRIu32 " to %" PRIu32 " tokens an item; token ids below %" PRIu32
         "\n\n%5s %12s %12s %12s\n",
         (double)info->bytes / (double)info->items, info->min_length, info->max_length,
         info->id_limit, "depth", "nodes", "mean fan-out", "max fan-out");
  for (uint32_t depth = 0; depth <= info->max_length; depth++) {
    const tombola_trie_level level = tombola_trie_level_at(trie, depth);
    printf("%5" PRIu32 " %12" PRIu32 " %12.2f %12" PRIu32 "\n", depth, level.nodes,
           (double)tombola_trie_level_at(trie, depth + 1).nodes / level.nodes, level.max_fan_out);
  }
}

static void print_json_with_levels(const tombola_trie *trie) {
  json_t *line = json_of(tombola_trie_describe(trie)), *levels = tb_must(json_array());
  for (uint32_t depth = 0; depth <= tombola_trie_describe(trie)->max_length; depth++) {
    const tombola_trie_level level = tombola_trie_level_at(trie, depth);
    tb_json_append(levels, tb_must(json_pack("{sIsI}", "nodes", (json_int_t)level.nodes,
                                             "max_fan_out", (json_int_t)level.max_fan_out)));
  }
  tb_json_set(line, "levels", levels);
  tb_json_write(line);
}

static tb_exit open_operand(const tb_arguments *arguments, tombola_trie **trie) {
  tombola_error error;
  return tb_exit_for(tombola_trie_open(arguments->path, tb_trie_access(arguments), trie, &error),
                     &error);
}

static tb_exit update(const tb_arguments *arguments) {
  if (!arguments->added && !arguments->removed.count && !arguments->remove_files.count)
    return TB_MISUSED("give the changes, with --add, --remove or --remove-file");
  tombola_trie *old;
  TB_OR_EXIT(open_operand(arguments, &old));
  tb_id_list removed = {.trie = old};
  tb_exit status = tb_id_list_read(&arguments->removed, &arguments->remove_files, &removed);
  if (!status)
    status = build_and_save(arguments, arguments->added, old, tb_id_list_items(&removed));
  tb_id_list_free(&removed);
  tombola_trie_free(old);
  return status;
}

static tb_exit info(const tb_arguments *arguments) {
  tombola_trie *trie;
  TB_OR_EXIT(open_operand(arguments, &trie));
  if (arguments->json) {
    print_json_with_levels(trie);
  } else {
    print_summary(arguments, NULL, tombola_trie_describe(trie));
    print_levels(trie);
  }
  tombola_trie_free(trie);
  return TB_EXIT_OK;
}

static tb_exit dump(const tb_arguments *arguments) {
  tombola_trie *trie;
  TB_OR_EXIT(open_operand(arguments, &trie));
  tombola_trie_item item;
  for (uint64_t i = 0; !ferror(stdout) && tombola_trie_item_at(trie, i, &item); i++) {
    const tombola_tokens tokens = {item.tokens, item.length};
    if (arguments->json)
      tb_json_write(tb_must(json_pack("{s:o, s:o}", "id", tb_json_string(item.id), "tokens",
                                      tb_json_tokens(tokens))));
    else
      write_item(item.id, tokens, stdout);
  }
  tombola_trie_free(trie);
  return TB_EXIT_OK;
}

static tb_exit make_filter(const tb_arguments *arguments) {
  if (!arguments->filter) return TB_MISUSED("give the file of ids, with --filter");
  if (!arguments->output) return TB_MISUSED("give the file to write, with -o");
  if (is_same_file(arguments->output, arguments->path) ||
      is_same_file(arguments->output, arguments->filter))
    return TB_MISUSED("-o %s would overwrite an input", arguments->output);
  tombola_trie *trie;
  tombola_filter *filter = NULL;
  tombola_error error;
  TB_OR_EXIT(open_operand(arguments, &trie));
  tb_exit status = tb_read_filter(arguments->filter, trie, &filter);
  if (!status) status = tb_exit_for(tombola_filter_save(filter, arguments->output, &error), &error);
  if (!status) print_filter(arguments, NULL, tombola_filter_describe(filter));
  tombola_filter_free(filter);
  tombola_trie_free(trie);
  return status;
}

/* ---- A server's tries ---------------------------------------------------------------------- */

static tb_exit on_server(const tb_arguments *arguments,
                         tombola_status (*act)(const tb_arguments *, tombola *, tombola_error *)) {
  if (!arguments->options.address) return TB_MISUSED("give the server's address, with --server");
  tombola *handle;
  tombola_error error;
  tombola_status status = tombola_open(&arguments->options, &handle, &error);
  if (!status) status = act(arguments, handle, &error);
  tombola_close(handle);
  return tb_exit_for(status, &error);
}

static tombola_status put_there(const tb_arguments *arguments, tombola *handle,
                                tombola_error *error) {
  char *stem = tb_must(strdup(basename(arguments->path))), *dot = strrchr(stem, '.');
  if (dot) *dot = '\0';
  const char *name = arguments->name ? arguments->name : stem;
  tb_blob *blob;
  tombola_status status =
      tb_blob_open(NULL, arguments->path, tb_trie_access(arguments), &blob, error);
  if (!status && blob->format == &tb_filter_format) {
    status = tombola_put_filter(handle, name, (tombola_filter *)blob, error);
    if (!status) print_filter(arguments, name, tombola_filter_describe((tombola_filter *)blob));
  } else if (!status) {
    status = tombola_put_trie(handle, name, (tombola_trie *)blob, error);
    if (!status) print_summary(arguments, name, tombola_trie_describe((tombola_trie *)blob));
  }
  tb_blob_release(blob);
  free(stem);
  return status;
}

static tombola_status list_there(const tb_arguments *arguments, tombola *handle,
                                 tombola_error *error) {
  tombola_trie_entry *entries = tb_must(calloc(TOMBOLA_MAX_TRIES, sizeof *entries));
  tombola_filter_entry *filters = tb_must(calloc(TOMBOLA_MAX_TRIES, sizeof *filters));
  tombola_trie_totals tries, totals;
  tombola_status status = tombola_list_tries(handle, entries, TOMBOLA_MAX_TRIES, &tries, error);
  if (!status) status = tombola_list_filters(handle, filters, TOMBOLA_MAX_TRIES, &totals, error);
  for (size_t i = 0; !status && i < tries.count && i < TOMBOLA_MAX_TRIES; i++)
    print_summary(arguments, entries[i].name, &entries[i].info);
  for (size_t i = 0; !status && i < totals.count && i < TOMBOLA_MAX_TRIES; i++)
    print_filter(arguments, filters[i].name, &filters[i].info);
  if (!status && !arguments->json)
    printf("%zu in all, using %" PRIu64 " of the %" PRIu64 " bytes allowed\n",
           tries.count + totals.count, totals.memory_used, totals.memory_limit);
  free(entries);
  free(filters);
  return status;
}

static tombola_status drop_there(const tb_arguments *arguments, tombola *handle,
                                 tombola_error *error) {
  const tombola_status status = tombola_drop_trie(handle, arguments->path, error);
  const bool was_filter =
      status == TOMBOLA_UNKNOWN_TRIE && !tombola_drop_filter(handle, arguments->path, NULL);
  return was_filter ? TOMBOLA_OK : status;
}

static tb_exit put(const tb_arguments *arguments) { return on_server(arguments, put_there); }
static tb_exit list(const tb_arguments *arguments) { return on_server(arguments, list_there); }
static tb_exit drop(const tb_arguments *arguments) { return on_server(arguments, drop_there); }

static const tb_command *const subcommands[] = {
    &(const tb_command){
        .name = "trie build",
        .summary = "Build a trie from a catalog of items",
        .operand = "ITEMS",
        .description =
            "Builds a trie. ITEMS is .npy, CSV, TSV, JSON or JSON Lines, with token ids or token\n"
            "names; - is standard input. docs/catalogs.md shows the forms.",
        .takes = TB_TAKES_CATALOG,
        .act = build},
    &(const tb_command){
        .name = "trie update",
        .summary = "Build a changed trie from an old one, with items added and removed",
        .operand = "TRIE",
        .description =
            "Removes items from a trie by their ids, and then adds others. Give the --offsets and\n"
            "--end-token that built it. -o may be the old file, which is replaced in one step.",
        .flags =
            (const tb_flag[]){
                {"add", "ITEMS", "A catalog of the items to add", TB_FLAG_INTO(added, only_text)},
                {"remove", "ITEM", "The id of an item to remove; may be repeated",
                 TB_FLAG_INTO(removed, texts)},
                {"remove-file", "FILE", "Likewise for each line of this file",
                 TB_FLAG_INTO(remove_files, texts)},
                {.help = NULL}},
        .takes = TB_TAKES_CATALOG | TB_TAKES_TRIE_FILE,
        .act = update},
    &(const tb_command){
        .name = "trie info",
        .summary = "Check a trie, and show its size, hash and levels",
        .operand = "FILE",
        .description = "Checks a trie, and shows its size, its hash and the nodes at each depth.",
        .takes = TB_TAKES_TRIE_FILE,
        .act = info},
    &(const tb_command){
        .name = "trie dump",
        .summary = "List every item of a trie",
        .operand = "FILE",
        .description =
            "Lists each item's id and tokens, in the order of the tokens. 'trie build' reads what\n"
            "--json prints.",
        .takes = TB_TAKES_TRIE_FILE,
        .act = dump},
    &(const tb_command){
        .name = "trie filter",
        .summary = "Save a filter: the items of a trie that may be returned, and their boosts",
        .operand = "TRIE",
        .description = "Makes a filter's file, for 'trie put', a server's --tries or --filter.",
        .flags =
            (const tb_flag[]){{"filter", "FILE", "Has an id, and perhaps a boost, on each line",
                               TB_FLAG_INTO(filter, only_text)},
                              {"output", "FILE", "Where to write the filter; also -o",
                               TB_FLAG_INTO(output, text)},
                              {.help = NULL}},
        .takes = TB_TAKES_TRIE_FILE,
        .act = make_filter},
    &(const tb_command){
        .name = "trie put",
        .summary = "Send a trie or a filter to a server",
        .operand = "FILE",
        .description =
            "Sends a trie or a filter to a server, in place of any of the same name. Running\n"
            "sequences keep the old one.",
        .takes = TB_TAKES_SERVER | TB_TAKES_NAME | TB_TAKES_TRIE_FILE,
        .act = put},
    &(const tb_command){
        .name = "trie list",
        .summary = "List a server's tries and filters",
        .description = "Lists a server's tries and filters, and the memory that they hold.",
        .takes = TB_TAKES_SERVER,
        .act = list},
    &(const tb_command){
        .name = "trie drop",
        .summary = "Remove a trie or a filter from a server",
        .operand = "NAME",
        .description = "Removes a trie or a filter from a server. Running sequences keep it.",
        .takes = TB_TAKES_SERVER,
        .act = drop},
    NULL,
};

const tb_command tb_trie_command = {
    .name = "trie",
    .summary = "Make and serve tries: build, update, info, dump, filter, put, list, drop",
    .subcommands = subcommands,
};
