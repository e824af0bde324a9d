/* The bytes of a trie or a filter, which are the same in memory, in a file and on the wire. This is
 * all that files, uploads and the registry know of either. A blob never changes, and counts its
 * holders. */
#ifndef TOMBOLA_CORE_TRIE_BLOB_H
#define TOMBOLA_CORE_TRIE_BLOB_H

#include <stdatomic.h>

#include "tombola/trie.h"

enum { TB_HASH_BYTES = 16, TB_HASH_SIZE = 2 * TB_HASH_BYTES + 1 };

/* Every format's own header has this size, and starts with these three fields. */
typedef struct tb_blob_header {
  char magic[8];
  uint8_t hash[TB_HASH_BYTES]; /* of all that follows, so it is the checksum too */
  uint32_t version;
  uint8_t rest[52];
} tb_blob_header;

/* The first member of a tombola_trie and of a tombola_filter. */
typedef struct tb_blob {
  const struct tb_blob_format *format;
  uint8_t *bytes;
  uint64_t size;
  char hash[TB_HASH_SIZE];
  bool mapped;
  atomic_size_t holders;
} tb_blob;

typedef struct tb_blob_format {
  /* A handle and its served transport tell formats apart by this, and not by their addresses, since
   * in Python each has its own copy of the core. */
  bool is_filter;
  const char *noun, *magic;
  const char *maker; /* the command that makes a file of it */
  uint32_t version;
  size_t object_size; /* of the struct that the blob is the first member of */
  /* The size of a blob with this header, or 0 if there can be none. */
  uint64_t (*measure)(const tb_blob_header *header);
  /* Fills in the rest of that struct from the header. */
  void (*lay_out)(tb_blob *blob, const tb_blob_header *header);
  /* Follows the checksum. Returns what is wrong with the contents, or NULL. */
  const char *(*find_damage)(tb_blob *blob);
} tb_blob_format;

extern const tb_blob_format tb_trie_format, tb_filter_format;

/* The format that a header claims; a trie's if it claims none. */
const tb_blob_format *tb_blob_format_of(const tb_blob_header *header);

/* Checks a header alone, and gives a blob with no bytes that has its format, its size and the hash
 * that it claims. `expected` is NULL if it may be of either format. Errors: BAD_FILE. */
tombola_status tb_blob_preview(const tb_blob_header *header, const tb_blob_format *expected,
                               tb_blob *preview, tombola_error *error);

/* A blob that is zero past its header, for the caller to fill. */
tombola_status tb_blob_allocate(const tb_blob_header *header, tb_blob **blob, tombola_error *error);

/* A blob over an open file's bytes, of which there must be enough. */
tombola_status tb_blob_map(const tb_blob_header *header, int file, tb_blob **blob,
                           tombola_error *error);

/* A filled blob is ready once it has been sealed, if built here, or else checked. Sealing writes
 * its hash to its bytes and to `hash`, and the format brings the rest of its struct up to date. */
void tb_blob_seal(tb_blob *blob);
tombola_status tb_blob_check(tb_blob *blob, tombola_error *error);

tb_blob *tb_blob_hold(tb_blob *blob);
void tb_blob_release(tb_blob *blob); /* accepts NULL */

void tb_spell_hash(const uint8_t hash[TB_HASH_BYTES], char text[TB_HASH_SIZE]);

/* Places a blob's sections one after another. It starts after the header. */
typedef struct tb_section_cursor {
  uint8_t *bytes; /* NULL when only measuring */
  uint64_t used;
} tb_section_cursor;

void *tb_place_section(tb_section_cursor *at, uint64_t size);

/* Zeroed memory for free(), on huge pages if it is large and the system has them. */
void *tb_allocate_large(size_t count, size_t item_size);

#endif
