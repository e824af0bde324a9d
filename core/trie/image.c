#include "core/trie/image.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/base/error.h"

enum { SECTION_ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

#define DAMAGED(error, why) TB_FAIL(error, TOMBOLA_BAD_FILE, "the trie is damaged: " why)

void *tb_allocate_large(size_t count, size_t item_size) {
  char *memory = calloc(count, item_size);
  const size_t bytes = count * item_size, skipped = -(uintptr_t)memory % HUGE_PAGE;
  if (memory && bytes >= skipped + HUGE_PAGE)
    madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memory;
}

/* ---- Layout -------------------------------------------------------------------------------- */

typedef struct cursor {
  uint8_t *image; /* NULL when only measuring */
  uint64_t used;
} cursor;

static void *place(cursor *at, uint64_t bytes) {
  const uint64_t start = (at->used + SECTION_ALIGNMENT - 1) & -(uint64_t)SECTION_ALIGNMENT;
  at->used = start + bytes;
  return at->image ? at->image + start : NULL;
}

static tb_packed place_packed(cursor *at, uint64_t count, uint64_t largest) {
  tb_packed array = {.count = count, .width = tb_bits_for(largest)};
  array.bytes = place(at, tb_packed_size(&array));
  return array;
}

/* Sizes follow from the header's counts alone, so no section can lie outside the image. */
static uint64_t lay_out(tombola_trie *trie) {
  const tb_trie_header *header = &trie->header;
  const uint64_t entries = header->entries;
  const uint64_t last_target = entries > header->branches ? entries : header->branches;
  const bool mixed = header->min_length != header->max_length;
  cursor at = {trie->image, sizeof *header};
  trie->levels = place(&at, (header->max_length + 1) * sizeof *trie->levels);
  trie->branches = place(&at, (header->branches + UINT64_C(1)) * sizeof *trie->branches);
  trie->labels = place(&at, header->edges * sizeof *trie->labels);
  trie->targets = place_packed(&at, header->edges, last_target << TB_FEW_BITS);
  trie->tokens = place_packed(&at, header->tokens, header->id_limit - 1);
  trie->starts = place_packed(&at, mixed ? entries + 1 : 0, header->tokens);
  trie->entry_ids = place_packed(&at, entries, header->ids - 1);
  trie->id_entries = place_packed(&at, entries, entries - 1);
  trie->id_starts = place_packed(&at, header->id_bytes ? header->ids + 1 : 0, header->id_bytes);
  trie->id_text = place(&at, header->id_bytes);
  return at.used;
}

static bool within(uint64_t value, uint64_t least, uint64_t most) {
  return value >= least && value <= most;
}

/* These bounds keep every size far from overflow. */
static bool is_possible(const tb_trie_header *header) {
  const uint64_t entries = header->entries;
  return within(entries, 1, TOMBOLA_MAX_ITEMS) && within(header->sequences, 1, entries) &&
         within(header->ids, 1, entries) && within(header->id_limit, 1, TOMBOLA_MAX_VOCAB_SIZE) &&
         within(header->min_length, 1, header->max_length) &&
         header->max_length <= TOMBOLA_MAX_ITEM_LENGTH &&
         within(header->tokens, entries * header->min_length, entries * header->max_length) &&
         within(header->edges, 1, header->tokens) &&
         within(header->branches, 1, header->edges + 1) &&
         header->id_bytes <= entries * TOMBOLA_MAX_ITEM_ID;
}

static void spell_hash(const tb_trie_header *header, tombola_trie_info *info) {
  for (size_t i = 0; i < sizeof header->hash; i++)
    snprintf(info->hash + 2 * i, 3, "%02x", header->hash[i]);
}

tombola_status tb_trie_preview(const tb_trie_header *header, tombola_trie_info *info,
                               tombola_error *error) {
  if (memcmp(header->magic, TB_TRIE_MAGIC, sizeof header->magic) != 0)
    return TB_FAIL(error, TOMBOLA_BAD_FILE, "not a trie; `tombola trie build` makes one");
  if (header->version != TB_TRIE_VERSION)
    return TB_FAIL(error, TOMBOLA_BAD_FILE,
                   "the trie has format version %" PRIu32 ", and this build reads version %d",
                   header->version, TB_TRIE_VERSION);
  if (!is_possible(header)) return DAMAGED(error, "its header is impossible");
  *info = (tombola_trie_info){.items = header->entries,
                              .sequences = header->sequences,
                              .bytes = lay_out(&(tombola_trie){.header = *header}),
                              .id_limit = header->id_limit,
                              .min_length = header->min_length,
                              .max_length = header->max_length};
  spell_hash(header, info);
  return TOMBOLA_OK;
}

/* ---- Lifetime ------------------------------------------------------------------------------ */

static void free_image(const tombola_trie *trie) {
  if (trie->mapped)
    munmap(trie->image, trie->info.bytes);
  else
    free(trie->image);
}

/* Takes ownership of the image, even if it fails. */
static tombola_status wrap(tombola_trie *filled, tombola_trie **trie, tombola_error *error) {
  *trie = malloc(sizeof **trie);
  if (!*trie) {
    free_image(filled);
    return TB_NO_MEMORY(error);
  }
  lay_out(filled);
  **trie = *filled;
  atomic_init(&(*trie)->holders, 1);
  return TOMBOLA_OK;
}

tombola_status tb_trie_allocate(const tb_trie_header *header, tombola_trie **trie,
                                tombola_error *error) {
  tombola_trie filled = {.header = *header};
  TB_TRY(tb_trie_preview(header, &filled.info, error));
  filled.image = tb_allocate_large(filled.info.bytes, 1);
  if (!filled.image) return TB_NO_MEMORY(error);
  memcpy(filled.image, header, sizeof *header);
  return wrap(&filled, trie, error);
}

tombola_status tb_trie_map(const tb_trie_header *header, int file, tombola_trie **trie,
                           tombola_error *error) {
  tombola_trie filled = {.header = *header, .mapped = true};
  TB_TRY(tb_trie_preview(header, &filled.info, error));
  filled.image = mmap(NULL, filled.info.bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  if (filled.image == MAP_FAILED)
    return errno == ENOMEM ? TB_NO_MEMORY(error)
                           : TB_FAIL(error, TOMBOLA_BAD_FILE, "cannot map it: %s", strerror(errno));
  return wrap(&filled, trie, error);
}

tombola_trie *tb_trie_hold(tombola_trie *trie) {
  atomic_fetch_add(&trie->holders, 1);
  return trie;
}

void tombola_trie_free(tombola_trie *trie) {
  if (!trie || atomic_fetch_sub(&trie->holders, 1) != 1) return;
  free_image(trie);
  free(trie);
}

/* ---- Sealing and checking ------------------------------------------------------------------ */

static XXH128_canonical_t hash_of(const tombola_trie *trie) {
  const size_t skipped = offsetof(tb_trie_header, version);
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(trie->image + skipped, trie->info.bytes - skipped));
  return hash;
}

static void note_fan_out(tombola_trie *trie) {
  for (uint32_t depth = 0; depth <= trie->header.max_length; depth++)
    if (trie->levels[depth].max_fan_out > trie->info.max_fan_out)
      trie->info.max_fan_out = trie->levels[depth].max_fan_out;
}

void tb_trie_seal(tombola_trie *trie) {
  const XXH128_canonical_t hash = hash_of(trie);
  memcpy(trie->header.hash, hash.digest, sizeof hash.digest);
  memcpy(trie->image, &trie->header, sizeof trie->header);
  spell_hash(&trie->header, &trie->info);
  note_fan_out(trie);
}

/* Labels go to the kernels as they are, and index the logits there. */
static bool branch_is_sound(const tombola_trie *trie, const tb_trie_branch *branch) {
  const uint64_t first = branch[0].first_edge, end = branch[1].first_edge;
  if (first > end || end > trie->header.edges) return false;
  if ((uint64_t)branch->first_entry + branch->entry_count > trie->header.entries) return false;
  if (first == end) return true;
  int disorder = 0;
  for (uint64_t edge = first + 1; edge < end; edge++)
    disorder |= trie->labels[edge - 1] >= trie->labels[edge];
  return !disorder && trie->labels[first] >= 0 &&
         trie->labels[end - 1] < (int32_t)trie->header.id_limit;
}

tombola_status tb_trie_check(tombola_trie *trie, tombola_error *error) {
  const XXH128_canonical_t hash = hash_of(trie);
  if (memcmp(hash.digest, trie->header.hash, sizeof hash.digest) != 0)
    return DAMAGED(error, "its checksum is wrong");
  for (uint32_t branch = 0; branch < trie->header.branches; branch++)
    if (!branch_is_sound(trie, &trie->branches[branch]))
      return DAMAGED(error, "a branch is impossible");
  note_fan_out(trie);
  return TOMBOLA_OK;
}

const tombola_trie_info *tombola_trie_describe(const tombola_trie *trie) { return &trie->info; }

tombola_trie_level tombola_trie_level_at(const tombola_trie *trie, uint32_t depth) {
  return depth <= trie->header.max_length ? trie->levels[depth] : (tombola_trie_level){0};
}
