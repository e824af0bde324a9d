#include "tests/trie/catalogs.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const *random_ids(const tb_fixture *fixture, uint32_t count) {
  tb_random *random = fixture->random;
  const uint32_t kind = tb_below(random, 5), range = TB_PICK(random, uint32_t, count / 2 + 1, 1e9);
  if (!kind) return NULL;
  const char **ids = TB_NEW(fixture->arena, const char *, count);
  for (uint32_t i = 0; i < count; i++) {
    char *id = TB_NEW(fixture->arena, char, 200);
    const uint32_t number = tb_below(random, range);
    if (kind == 1) snprintf(id, 200, "%u", count - 1 - i);
    if (kind == 2) snprintf(id, 200, "%u", number);
    if (kind == 3) snprintf(id, 200, "%0*u", (int)tb_up_to(random, 150), number);
    if (kind == 4) snprintf(id, 200, "caf\xc3\xa9/the same beginning/%x", number);
    ids[i] = id;
  }
  return ids;
}

tombola_trie_source tb_random_catalog(const tb_fixture *fixture, uint32_t most) {
  tb_random *random = fixture->random;
  const uint32_t count = tb_up_to(random, most), longest = tb_up_to(random, 14);
  const uint32_t choices = TB_PICK(random, uint32_t, 1, 2, 3, 7, 40, 2047);
  const uint32_t spacing = TB_PICK(random, uint32_t, 1, 1, 61, 2048);
  const uint32_t common = tb_one_in(random, 3) ? tb_below(random, longest) : 0;
  const bool mixed = tb_one_in(random, 2);
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, (size_t)count *longest);
  uint64_t *starts = TB_NEW(fixture->arena, uint64_t, count + 1);
  starts[0] = 0;
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t length = mixed ? 1 + tb_below(random, longest) : longest;
    for (uint32_t depth = 0; depth < length; depth++)
      tokens[starts[i] + depth] =
          (int32_t)((depth < common ? 1 : 1 + tb_below(random, choices)) * spacing);
    starts[i + 1] = starts[i] + length;
  }
  tombola_trie_source source = TOMBOLA_TRIE_SOURCE_INIT;
  source.count = count;
  source.tokens = tokens;
  source.length = longest;
  source.starts = mixed || tb_one_in(random, 4) ? starts : NULL;
  source.ids = random_ids(fixture, count);
  source.has_end_token = mixed || tb_one_in(random, 4);
  source.end_token = TB_PICK(random, int32_t, 0, (int32_t)(choices * spacing + 1));
  return source;
}

tombola_trie_source tb_even_catalog(const tb_fixture *fixture, uint32_t count, uint32_t length,
                                    uint32_t vocab_size) {
  const size_t total = (size_t)count * length;
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, total);
  for (size_t i = 0; i < total; i++) tokens[i] = (int32_t)tb_below(fixture->random, vocab_size);
  return (tombola_trie_source){
      .size = sizeof(tombola_trie_source), .count = count, .tokens = tokens, .length = length};
}

tombola_trie *tb_built(const tombola_trie_source *source) {
  tombola_trie *trie;
  tombola_error error;
  if (tombola_trie_build(source, &trie, &error)) fail_msg("%s", error.message);
  return trie;
}

const char *tb_scratch_path(const tb_fixture *fixture, const char *name) {
  const char *folder = getenv("TEST_TMPDIR");
  assert_non_null(folder);
  const size_t size = strlen(folder) + strlen(name) + 2;
  char *path = TB_NEW(fixture->arena, char, size);
  snprintf(path, size, "%s/%s", folder, name);
  return path;
}

void tb_write_bytes(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(bytes, 1, size, file), size);
  assert_int_equal(fclose(file), 0);
}
