#include "core/trie/image.h"

_Static_assert(sizeof(tb_trie_header) == sizeof(tb_blob_header), "all headers have one size");

/* ---- Layout -------------------------------------------------------------------------------- */

static tb_packed place_packed(tb_section_cursor *at, uint64_t count, uint64_t largest) {
  tb_packed array = {.count = count, .width = tb_bits_for(largest)};
  array.bytes = tb_place_section(at, tb_packed_size(&array));
  return array;
}

/* Sizes follow from the header's counts alone, so no section can lie outside the image. */
static uint64_t place_sections(tombola_trie *trie) {
  const tb_trie_header *header = &trie->header;
  const uint64_t entries = header->entries;
  const uint64_t last_target = entries > header->branches ? entries : header->branches;
  const bool mixed = header->min_length != header->max_length;
  tb_section_cursor at = {trie->blob.bytes, sizeof *header};
  trie->levels = tb_place_section(&at, (header->max_length + 1) * sizeof *trie->levels);
  trie->branches = tb_place_section(&at, (header->branches + UINT64_C(1)) * sizeof *trie->branches);
  trie->labels = tb_place_section(&at, header->edges * sizeof *trie->labels);
  trie->targets = place_packed(&at, header->edges, last_target << TB_FEW_BITS);
  trie->tokens = place_packed(&at, header->tokens, header->id_limit - 1);
  trie->starts = place_packed(&at, mixed ? entries + 1 : 0, header->tokens);
  trie->entry_ids = place_packed(&at, entries, header->ids - 1);
  trie->id_entries = place_packed(&at, entries, entries - 1);
  trie->id_starts = place_packed(&at, header->id_bytes ? header->ids + 1 : 0, header->id_bytes);
  trie->id_text = tb_place_section(&at, header->id_bytes);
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

static uint64_t measure(const tb_blob_header *header) {
  tombola_trie trie = {0};
  memcpy(&trie.header, header, sizeof *header);
  return is_possible(&trie.header) ? place_sections(&trie) : 0;
}

static void lay_out(tb_blob *blob, const tb_blob_header *given) {
  tombola_trie *trie = (tombola_trie *)blob;
  const tb_trie_header *header = memcpy(&trie->header, given, sizeof *given);
  trie->info = (tombola_trie_info){.items = header->entries,
                                   .sequences = header->sequences,
                                   .bytes = place_sections(trie),
                                   .id_limit = header->id_limit,
                                   .min_length = header->min_length,
                                   .max_length = header->max_length};
  memcpy(trie->info.hash, blob->hash, sizeof blob->hash);
}

/* ---- Building and checking ----------------------------------------------------------------- */

tombola_status tb_trie_allocate(const tb_trie_header *header, tombola_trie **trie,
                                tombola_error *error) {
  tb_blob_header common;
  tb_blob *blob = NULL;
  memcpy(&common, header, sizeof common);
  const tombola_status status = tb_blob_allocate(&common, &blob, error);
  *trie = (tombola_trie *)blob;
  return status;
}

static void note_fan_out(tombola_trie *trie) {
  for (uint32_t depth = 0; depth <= trie->header.max_length; depth++)
    if (trie->levels[depth].max_fan_out > trie->info.max_fan_out)
      trie->info.max_fan_out = trie->levels[depth].max_fan_out;
}

void tb_trie_seal(tombola_trie *trie) {
  memcpy(trie->blob.bytes, &trie->header, sizeof trie->header);
  tb_blob_seal(&trie->blob);
  memcpy(&trie->header, trie->blob.bytes, sizeof trie->header);
  memcpy(trie->info.hash, trie->blob.hash, sizeof trie->blob.hash);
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

static const char *find_damage(tb_blob *blob) {
  tombola_trie *trie = (tombola_trie *)blob;
  for (uint32_t branch = 0; branch < trie->header.branches; branch++)
    if (!branch_is_sound(trie, &trie->branches[branch])) return "a branch is impossible";
  note_fan_out(trie);
  return NULL;
}

const tb_blob_format tb_trie_format = {.noun = "trie",
                                       .magic = TB_TRIE_MAGIC,
                                       .maker = "tombola trie build",
                                       .version = TB_TRIE_VERSION,
                                       .object_size = sizeof(tombola_trie),
                                       .measure = measure,
                                       .lay_out = lay_out,
                                       .find_damage = find_damage};

void tombola_trie_free(tombola_trie *trie) { tb_blob_release((tb_blob *)trie); }

const tombola_trie_info *tombola_trie_describe(const tombola_trie *trie) { return &trie->info; }

tombola_trie_level tombola_trie_level_at(const tombola_trie *trie, uint32_t depth) {
  return depth <= trie->header.max_length ? trie->levels[depth] : (tombola_trie_level){0};
}
