#include "core/trie/upload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/trie/image.h"

struct tb_upload {
  tb_registry *registry;
  tombola_trie_entry entry;
  tb_trie_header header;
  tombola_trie *trie; /* once the header is in */
  uint64_t received, reserved;
};

tombola_status tb_upload_start(tb_registry *registry, const char *name, tb_upload **upload,
                               tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  *upload = calloc(1, sizeof **upload);
  if (!*upload) return TB_NO_MEMORY(error);
  (*upload)->registry = registry;
  memcpy((*upload)->entry.name, name, strlen(name) + 1);
  return TOMBOLA_OK;
}

static tombola_status make_room(tb_upload *upload, tombola_error *error) {
  tombola_trie_info info;
  TB_TRY(tb_trie_preview(&upload->header, &info, error));
  TB_TRY(tb_registry_reserve(upload->registry, info.bytes, error));
  upload->reserved = info.bytes;
  return tb_trie_allocate(&upload->header, &upload->trie, error);
}

tombola_status tb_upload_add(tb_upload *upload, const void *bytes, size_t size,
                             tombola_error *error) {
  if (!upload->trie && size) {
    const size_t missing = sizeof upload->header - upload->received;
    const size_t part = size < missing ? size : missing;
    memcpy((char *)&upload->header + upload->received, bytes, part);
    upload->received += part;
    bytes = (const char *)bytes + part;
    size -= part;
    if (part == missing) TB_TRY(make_room(upload, error));
  }
  if (!upload->trie || !size) return TOMBOLA_OK;
  if (size > upload->reserved - upload->received)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is damaged: it has over %" PRIu64 " bytes",
                   upload->reserved);
  memcpy(upload->trie->image + upload->received, bytes, size);
  upload->received += size;
  return TOMBOLA_OK;
}

tombola_status tb_upload_finish(tb_upload *upload, tombola_trie_entry *entry,
                                tombola_error *error) {
  if (!upload->trie || upload->received < upload->reserved)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is truncated after %" PRIu64 " bytes",
                   upload->received);
  TB_TRY(tb_trie_check(upload->trie, error));
  TB_TRY(
      tb_registry_put(upload->registry, upload->entry.name, upload->trie, upload->reserved, error));
  upload->reserved = 0;
  *entry = upload->entry;
  entry->info = upload->trie->info;
  return TOMBOLA_OK;
}

void tb_upload_free(tb_upload *upload) {
  if (!upload) return;
  tombola_trie_free(upload->trie);
  tb_registry_unreserve(upload->registry, upload->reserved);
  free(upload);
}
