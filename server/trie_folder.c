#include "server/trie_folder.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/trie/file.h"
#include "server/log.h"

/* By its extension, which is the format's noun. NULL for any other file. */
static const tb_blob_format *format_of(const struct dirent *file) {
  const char *dot = strrchr(file->d_name, '.');
  if (*file->d_name == '.' || !dot) return NULL;
  if (!strcmp(dot + 1, tb_trie_format.noun)) return &tb_trie_format;
  return strcmp(dot + 1, tb_filter_format.noun) != 0 ? NULL : &tb_filter_format;
}

static int is_served(const struct dirent *file) { return format_of(file) != NULL; }

static size_t stem_length(const struct dirent *file) {
  return (size_t)(strrchr(file->d_name, '.') - file->d_name);
}

static bool is_file_of(const struct dirent *file, const tb_registry_entry *entry) {
  return format_of(file) == entry->format && stem_length(file) == strlen(entry->name) &&
         !strncmp(file->d_name, entry->name, strlen(entry->name));
}

static void drop_removed(tb_trie_folder *folder, tb_registry *registry, struct dirent **files,
                         size_t count) {
  size_t kept = 0;
  for (size_t i = 0; i < folder->count; i++) {
    const tb_registry_entry old = folder->loaded[i];
    size_t file = 0;
    while (file < count && !is_file_of(files[file], &old)) file++;
    if (file < count)
      folder->loaded[kept++] = old;
    else if (!tb_registry_drop(registry, old.format, old.name, old.hash, NULL))
      tb_log_event(TB_LOG_INFO,
                   old.format == &tb_trie_format ? "a trie was dropped" : "a filter was dropped",
                   "name", old.name);
  }
  folder->count = kept;
}

/* Returns folder->count if no loaded file has the name. */
static size_t index_of(const tb_trie_folder *folder, const char *name) {
  size_t index = 0;
  while (index < folder->count && strcmp(folder->loaded[index].name, name) != 0) index++;
  return index;
}

/* `loaded` has room for one more. */
static tombola_status load_file(tb_trie_folder *folder, tb_registry *registry,
                                const struct dirent *file, tombola_error *error) {
  char path[PATH_MAX + sizeof file->d_name], name[sizeof file->d_name];
  (void)snprintf(path, sizeof path, "%s/%s", folder->path, file->d_name);
  (void)snprintf(name, sizeof name, "%.*s", (int)stem_length(file), file->d_name);
  tb_registry_entry entry;
  TB_TRY(tb_registry_load(registry, format_of(file), name, path, folder->access, &entry, error));
  pthread_mutex_lock(&folder->lock);
  const size_t index = index_of(folder, name);
  folder->loaded[index] = entry;
  folder->count += index == folder->count;
  pthread_mutex_unlock(&folder->lock);
  tb_log_event(TB_LOG_INFO,
               entry.format == &tb_trie_format ? "a trie was loaded" : "a filter was loaded",
               "name", name, "hash", entry.hash);
  return TOMBOLA_OK;
}

static tombola_status load_files(tb_trie_folder *folder, tb_registry *registry,
                                 struct dirent **files, size_t count, tombola_error *error) {
  pthread_mutex_lock(&folder->lock);
  tb_registry_entry *grown = reallocarray(folder->loaded, folder->count + count + 1, sizeof *grown);
  if (grown) {
    folder->loaded = grown;
    drop_removed(folder, registry, files, count);
  }
  pthread_mutex_unlock(&folder->lock);
  if (!grown) return TB_NO_MEMORY(error);
  tombola_status status = TOMBOLA_OK;
  for (size_t i = 0; i < count; i++) {
    tombola_error cause;
    if (!load_file(folder, registry, files[i], &cause)) continue;
    if (status) tb_log_event(TB_LOG_ERROR, "a trie was not loaded", "cause", error->message);
    status = TB_FAIL(error, TOMBOLA_BAD_FILE, "%s", cause.message);
  }
  return status;
}

tombola_status tb_trie_folder_load(tb_trie_folder *folder, tb_registry *registry,
                                   tombola_error *error) {
  if (!folder->path) return TOMBOLA_OK;
  struct dirent **files;
  const int count = scandir(folder->path, &files, is_served, alphasort);
  if (count < 0)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "cannot read --tries %.150s: %s", folder->path,
                   strerror(errno));
  const tombola_status status = load_files(folder, registry, files, (size_t)count, error);
  for (int i = 0; i < count; i++) free(files[i]);
  free((void *)files);
  return status;
}

bool tb_trie_folder_has(tb_trie_folder *folder, const char *name) {
  pthread_mutex_lock(&folder->lock);
  const bool has = index_of(folder, name) < folder->count;
  pthread_mutex_unlock(&folder->lock);
  return has;
}

void tb_trie_folder_free(tb_trie_folder *folder) { free(folder->loaded); }
