#include "core/trie/upload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

struct tb_upload {
  tb_registry *registry;
  char name[TOMBOLA_MAX_TRIE_NAME + 1];
  tb_blob_header header;
  tb_blob *blob; /* once the header is in */
  uint64_t received, reserved;
};

tombola_status tb_upload_start(tb_registry *registry, const char *name, tb_upload **upload,
                               tombola_error *error) {
  TB_TRY(tb_check_trie_name(name, error));
  *upload = calloc(1, sizeof **upload);
  if (!*upload) return TB_NO_MEMORY(error);
  (*upload)->registry = registry;
  memcpy((*upload)->name, name, strlen(name) + 1);
  return TOMBOLA_OK;
}

static tombola_status make_room(tb_upload *upload, tombola_error *error) {
  tb_blob preview;
  TB_TRY(tb_blob_preview(&upload->header, NULL, &preview, error));
  TB_TRY(tb_registry_reserve(upload->registry, &preview, error));
  upload->reserved = preview.size;
  return tb_blob_allocate(&upload->header, &upload->blob, error);
}

tombola_status tb_upload_add(tb_upload *upload, const void *bytes, size_t size,
                             tombola_error *error) {
  if (!upload->blob && size) {
    const size_t missing = sizeof upload->header - upload->received;
    const size_t part = size < missing ? size : missing;
    memcpy((char *)&upload->header + upload->received, bytes, part);
    upload->received += part;
    bytes = (const char *)bytes + part;
    size -= part;
    if (part == missing) TB_TRY(make_room(upload, error));
  }
  if (!upload->blob || !size) return TOMBOLA_OK;
  if (size > upload->reserved - upload->received)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the %s is damaged: it has over %" PRIu64 " bytes",
                   upload->blob->format->noun, upload->reserved);
  memcpy(upload->blob->bytes + upload->received, bytes, size);
  upload->received += size;
  return TOMBOLA_OK;
}

tombola_status tb_upload_finish(tb_upload *upload, tb_registry_entry *entry, tombola_error *error) {
  if (!upload->blob || upload->received < upload->reserved)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "the %s is truncated after %" PRIu64 " bytes",
                   upload->blob ? upload->blob->format->noun : "trie", upload->received);
  TB_TRY(tb_blob_check(upload->blob, error));
  TB_TRY(tb_registry_put(upload->registry, upload->name, upload->blob, upload->reserved, error));
  upload->reserved = 0;
  *entry = tb_registry_entry_of(upload->name, upload->blob);
  return TOMBOLA_OK;
}

void tb_upload_free(tb_upload *upload) {
  if (!upload) return;
  tb_blob_release(upload->blob);
  tb_registry_unreserve(upload->registry, upload->reserved);
  free(upload);
}
