/* A catalog of items, from .npy, CSV, TSV, JSON or JSON Lines. docs/catalogs.md gives the rules. */
#ifndef TOMBOLA_CLIENT_CLI_CATALOG_CATALOG_FILE_H
#define TOMBOLA_CLIENT_CLI_CATALOG_CATALOG_FILE_H

#include "client/cli/catalog/items.h"

/* Close it whether or not this succeeds. A failure's message leaves `path` to the caller. */
tombola_status tb_catalog_file_open(const char *path, const tb_catalog_options *options,
                                    tb_catalog_file *catalog, tombola_error *error);
void tb_catalog_file_close(tb_catalog_file *catalog);

#endif
