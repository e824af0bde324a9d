#include "core/trie/blob.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/base/error.h"

enum { SECTION_ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

void *tb_allocate_large(size_t count, size_t item_size) {
  char *memory = calloc(count, item_size);
  const size_t bytes = count * item_size, skipped = -(uintptr_t)memory % HUGE_PAGE;
  if (memory && bytes >= skipped + HUGE_PAGE)
    madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

void *tb_place_section(tb_section_cursor *at, uint64_t size) {
  const uint64_t start = (at->used + SECTION_ALIGNMENT - 1) & -(uint64_t)SECTION_ALIGNMENT;
  at->used = start + size;
  return at->bytes ? at->bytes + start : NULL;
}

void tb_spell_hash(const uint8_t hash[TB_HASH_BYTES], char text[TB_HASH_SIZE]) {
  for (size_t i = 0; i < TB_HASH_BYTES; i++) (void)snprintf(text + 2 * i, 3, "%02x", hash[i]);
}

/* ---- Headers ------------------------------------------------------------------------------- */

static tombola_status damaged(const tb_blob_format *format, const char *why, tombola_error *error) {
  return TB_FAIL(error, TOMBOLA_BAD_FILE, "the %s is damaged: %s", format->noun, why);
}

static bool is_of(const tb_blob_format *format, const tb_blob_header *header) {
  return !memcmp(header->magic, format->magic, sizeof header->magic);
}

const tb_blob_format *tb_blob_format_of(const tb_blob_header *header) {
  return is_of(&tb_filter_format, header) ? &tb_filter_format : &tb_trie_format;
}

tombola_status tb_blob_preview(const tb_blob_header *header, const tb_blob_format *expected,
                               tb_blob *preview, tombola_error *error) {
  const tb_blob_format *format = expected ? expected : tb_blob_format_of(header);
  if (!is_of(format, header))
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a %s; `%s` makes one", format->noun,
                   format->maker);
  if (header->version != format->version)
    return TB_FAIL(error, TOMBOLA_BAD_FILE,
                   "the %s has format version %" PRIu32 ", and this build reads version %" PRIu32,
                   format->noun, header->version, format->version);
  *preview = (tb_blob){.format = format, .size = format->measure(header)};
  tb_spell_hash(header->hash, preview->hash);
  return preview->size ? TOMBOLA_OK : damaged(format, "its header is impossible", error);
}

/* ---- Lifetime ------------------------------------------------------------------------------ */

static void free_bytes(const tb_blob *blob) {
  if (blob->mapped)
    munmap(blob->bytes, blob->size);
  else
    free(blob->bytes);
}

/* Takes the bytes, even if it fails. */
static tombola_status wrap(const tb_blob *filled, const tb_blob_header *header, tb_blob **blob,
                           tombola_error *error) {
  *blob = calloc(1, filled->format->object_size);
  if (!*blob) {
    free_bytes(filled);
    return TB_NO_MEMORY(error);
  }
  **blob = *filled;
  atomic_init(&(*blob)->holders, 1);
  filled->format->lay_out(*blob, header);
  return TOMBOLA_OK;
}

tombola_status tb_blob_allocate(const tb_blob_header *header, tb_blob **blob,
                                tombola_error *error) {
  tb_blob filled;
  TB_TRY(tb_blob_preview(header, NULL, &filled, error));
  filled.bytes = tb_allocate_large(filled.size, 1);
  if (!filled.bytes) return TB_NO_MEMORY(error);
  memcpy(filled.bytes, header, sizeof *header);
  return wrap(&filled, header, blob, error);
}

tombola_status tb_blob_map(const tb_blob_header *header, int file, tb_blob **blob,
                           tombola_error *error) {
  tb_blob filled;
  TB_TRY(tb_blob_preview(header, NULL, &filled, error));
  filled.mapped = true;
  filled.bytes = mmap(NULL, filled.size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  if (filled.bytes == MAP_FAILED)
    return errno == ENOMEM ? TB_NO_MEMORY(error)
                           : TB_FAIL(error, TOMBOLA_BAD_FILE, "cannot map it: %s", strerror(errno));
  return wrap(&filled, header, blob, error);
}

tb_blob *tb_blob_hold(tb_blob *blob) {
  atomic_fetch_add(&blob->holders, 1);
  return blob;
}

void tb_blob_release(tb_blob *blob) {
  if (!blob || atomic_fetch_sub(&blob->holders, 1) != 1) return;
  free_bytes(blob);
  free(blob);
}

/* ---- Sealing and checking ------------------------------------------------------------------ */

static XXH128_canonical_t hash_of(const tb_blob *blob) {
  const size_t skipped = offsetof(tb_blob_header, version);
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(blob->bytes + skipped, blob->size - skipped));
  return hash;
}

void tb_blob_seal(tb_blob *blob) {
  const XXH128_canonical_t hash = hash_of(blob);
  memcpy(blob->bytes + offsetof(tb_blob_header, hash), hash.digest, sizeof hash.digest);
  tb_spell_hash(hash.digest, blob->hash);
}

tombola_status tb_blob_check(tb_blob *blob, tombola_error *error) {
  char actual[TB_HASH_SIZE];
  const XXH128_canonical_t hash = hash_of(blob);
  tb_spell_hash(hash.digest, actual);
  const char *why =
      strcmp(actual, blob->hash) != 0 ? "its checksum is wrong" : blob->format->find_damage(blob);
  return why ? damaged(blob->format, why, error) : TOMBOLA_OK;
}
