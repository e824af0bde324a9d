/* Text files, as people save them: UTF-8, or UTF-16 with a byte order mark. */
#ifndef TOMBOLA_CLIENT_CLI_TEXT_ENCODING_H
#define TOMBOLA_CLIENT_CLI_TEXT_ENCODING_H

#include "client/cli/files/bytes.h"
#include "client/cli/text/utf8.h"

/* For tb_bytes_open. */
bool tb_could_be_text(const tb_bytes *start);

/* The file's text, as UTF-8 with no mark and no zero byte. It lies in `bytes`, which this may
 * replace by a converted copy. */
tombola_status tb_text_of(tb_bytes *bytes, tb_span *text, tombola_error *error);

#endif
