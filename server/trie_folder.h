/* The folder whose NAME.trie and NAME.filter files the server holds. Unless it is asked to map
 * them, they are copied into memory, so nothing that happens to a file afterwards can reach a
 * running step. */
#ifndef TOMBOLA_SERVER_TRIE_FOLDER_H
#define TOMBOLA_SERVER_TRIE_FOLDER_H

#include <pthread.h>

#include "core/trie/registry.h"

/* Starts zeroed but for its path, access and lock. */
typedef struct tb_trie_folder {
  const char *path;
  tombola_trie_access access;
  pthread_mutex_t lock; /* one thread loads, and holds this while it changes the next two */
  tb_registry_entry *loaded;
  size_t count;
} tb_trie_folder;

/* Loads each file, and drops the tries whose files have gone, unless a put has replaced them. A
 * file that fails leaves its old trie in place, and the others go on. The call returns the last
 * such failure, and logs any before it. */
tombola_status tb_trie_folder_load(tb_trie_folder *folder, tb_registry *registry,
                                   tombola_error *error);

/* Whether one of the loaded files has this name. Any thread may ask. */
bool tb_trie_folder_has(tb_trie_folder *folder, const char *name);

void tb_trie_folder_free(tb_trie_folder *folder);

#endif
