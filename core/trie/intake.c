#include "core/trie/intake.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/trie/image.h"

struct tb_intake {
  tb_shelf *shelf;
  tombola_trie_entry entry;
  tb_trie_header header;
  tombola_trie *trie; /* once the header is in */
  uint64_t received, reserved;
};

tombola_status tb_intake_start(tb_shelf *shelf, const char *name, tb_intake **intake,
                               tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  *intake = calloc(1, sizeof **intake);
  if (!*intake) return TB_NO_MEMORY(error);
  (*intake)->shelf = shelf;
  memcpy((*intake)->entry.name, name, strlen(name) + 1);
  return TOMBOLA_OK;
}

static tombola_status make_room(tb_intake *intake, tombola_error *error) {
  tombola_trie_info info;
  TB_TRY(tb_trie_preview(&intake->header, &info, error));
  TB_TRY(tb_shelf_reserve(intake->shelf, info.bytes, error));
  intake->reserved = info.bytes;
  return tb_trie_allocate(&intake->header, &intake->trie, error);
}

tombola_status tb_intake_add(tb_intake *intake, const void *bytes, size_t size,
                             tombola_error *error) {
  if (!intake->trie && size) {
    const size_t missing = sizeof intake->header - intake->received;
    const size_t part = size < missing ? size : missing;
    memcpy((char *)&intake->header + intake->received, bytes, part);
    intake->received += part;
    bytes = (const char *)bytes + part;
    size -= part;
    if (part == missing) TB_TRY(make_room(intake, error));
  }
  if (!intake->trie || !size) return TOMBOLA_OK;
  if (size > intake->reserved - intake->received)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is damaged: it has over %" PRIu64 " bytes",
                   intake->reserved);
  memcpy(intake->trie->image + intake->received, bytes, size);
  intake->received += size;
  return TOMBOLA_OK;
}

tombola_status tb_intake_finish(tb_intake *intake, tombola_trie_entry *entry,
                                tombola_error *error) {
  if (!intake->trie || intake->received < intake->reserved)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is truncated after %" PRIu64 " bytes",
                   intake->received);
  TB_TRY(tb_trie_check(intake->trie, error));
  TB_TRY(tb_shelf_put(intake->shelf, intake->entry.name, intake->trie, intake->reserved, error));
  intake->reserved = 0;
  *entry = intake->entry;
  entry->info = intake->trie->info;
  return TOMBOLA_OK;
}

void tb_intake_free(tb_intake *intake) {
  if (!intake) return;
  tombola_trie_free(intake->trie);
  tb_shelf_unreserve(intake->shelf, intake->reserved);
  free(intake);
}
