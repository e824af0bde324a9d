/* The file of --filter: text with an id and perhaps a boost on each line, or a saved filter. */
#ifndef TOMBOLA_CLIENT_CLI_SETUP_FILTER_FILE_H
#define TOMBOLA_CLIENT_CLI_SETUP_FILTER_FILE_H

#include "client/cli/command.h"
#include "tombola/trie.h"

tb_exit tb_read_filter(const char *path, const tombola_trie *trie, tombola_filter **filter);

#endif
