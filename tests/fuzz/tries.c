/* Trie files, as an upload brings them. Anyone can put a checksum right, so this does. */
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/trie/catalog.h"
#include "core/trie/image.h"
#include "core/trie/transition.h"
#include "core/trie/upload.h"
#include "tests/fuzz/targets.h"

enum { MOST_NODES = 300 };

static void put_checksum_right(char *file, size_t size) {
  const size_t start = offsetof(tb_trie_header, version);
  if (size < start) return;
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(file + start, size - start));
  memcpy(file + offsetof(tb_trie_header, hash), hash.digest, sizeof hash.digest);
}

/* Breadth first. The kernels index logits by a node's children, so those must be sound. */
static void walk(const tb_catalog *catalog, tb_arena *arena) {
  tb_node nodes[MOST_NODES] = {TB_ROOT};
  for (size_t next = 0, count = 1; next < count; next++) {
    const tb_node node = nodes[next];
    tombola_tokens children;
    tombola_items items = {0};
    TB_REQUIRE(tb_catalog_children(catalog, node, arena, &children));
    if (tb_catalog_is_leaf(catalog, node))
      TB_REQUIRE(tb_catalog_items(catalog, node, arena, &items));
    for (size_t i = 0; i < children.count; i++) {
      TB_REQUIRE((uint32_t)children.ids[i] < tb_catalog_info(catalog)->id_limit);
      TB_REQUIRE(!i || children.ids[i - 1] < children.ids[i]);
      const tb_node child = tb_catalog_next(catalog, node, children.ids[i]);
      if (child != TOMBOLA_NO_NODE && count < MOST_NODES) nodes[count++] = child;
    }
  }
}

static void use(tb_registry *registry) {
  static const char *const excluded[] = {"1", "b", "40"};
  tb_arena arena = {0};
  for (size_t count = 0; count <= 3; count += 3) {
    tb_catalog *catalog;
    if (!tb_catalog_open(registry, &(tombola_state){.trie = "t", .excluded = {excluded, count}},
                         &catalog, NULL))
      walk(catalog, &arena);
    tb_catalog_release(catalog);
  }
  tb_offspring offspring = {.next_nodes = (uint64_t[]){0}, .total = 1};
  for (int depth = 0; depth < 4 && offspring.total && offspring.total < MOST_NODES; depth++)
    if (tb_transition_in_registry(registry, "t", offspring.next_nodes, offspring.total, &arena,
                                  &offspring, NULL))
      break;
  tb_arena_free(&arena);
}

static bool run_trie(const uint8_t *data, size_t size) {
  char *file = tb_fuzz_text(data, size);
  put_checksum_right(file, size);
  tb_registry *registry;
  tb_upload *upload;
  tb_registry_entry entry;
  tombola_error error;
  TB_REQUIRE(!tb_registry_create(1 << 20, &registry, &error) &&
             !tb_upload_start(registry, "t", &upload, &error));
  const bool accepted = !tb_upload_add(upload, file, size / 3, &error) &&
                        !tb_upload_add(upload, file + size / 3, size - size / 3, &error) &&
                        !tb_upload_finish(upload, &entry, &error);
  tb_upload_free(upload);
  if (accepted) use(registry);
  tb_registry_destroy(registry);
  free(file);
  return accepted;
}

static void give_built(tb_take_example *take, const tombola_trie_source *source) {
  tombola_trie *trie;
  TB_REQUIRE(!tombola_trie_build(source, &trie, NULL));
  take(trie->blob.bytes, trie->info.bytes);
  tombola_trie_free(trie);
}

/* It has enough items for branches below the root. */
void tb_give_trie(tb_take_example *take) {
  int32_t tokens[100][3];
  for (int32_t i = 0; i < 100; i++)
    memcpy(tokens[i], (int32_t[]){i % 2, i % 7, i % 11}, sizeof *tokens);
  give_built(take, &(tombola_trie_source){sizeof(tombola_trie_source), .count = 100,
                                          .tokens = *tokens, .length = 3});
}

static void give_tries(tb_take_example *take) {
  tb_give_trie(take);
  give_built(take, &(tombola_trie_source){sizeof(tombola_trie_source), .count = 3,
                                          .tokens = (int32_t[]){1, 1, 2, 3, 4, 5},
                                          .starts = (uint64_t[]){0, 1, 3, 6},
                                          .ids = (const char *[]){"a", "b", "long"},
                                          .has_end_token = true, .end_token = 9});
}

const tb_fuzz_target tb_fuzz_tries = {"tries", run_trie, give_tries};
