/* Usage: time_trie random|names ITEMS FILE
 * Builds a catalog's trie, saves it as FILE, opens it again, and prints the costs as JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/seeds.h"
#include "core/trie/node.h"
#include "tools/bench/measure.h"

enum { CODES = 2048, LENGTH = 8, WORDS = 128256, LONGEST_NAME = 24, BEAMS = 140, SEARCHES = 2000 };

static double seconds(void) { return tb_microseconds() / 1e6; }

static double uniform(void) {
  static uint64_t counter;
  return (double)(tb_mix(++counter * 0x9e3779b97f4a7c15U) >> 11) * 0x1p-53;
}

/* getrusage would count the parent's peak too. */
static long peak_bytes(void) {
  FILE *status = fopen("/proc/self/status", "re");
  if (!status) tb_give_up("cannot read /proc/self/status");
  long kibibytes = 0;
  for (char line[256]; !kibibytes && fgets(line, sizeof line, status);)
    if (!strncmp(line, "VmHWM:", 6)) kibibytes = strtol(line + 6, NULL, 10);
  fclose(status);
  return kibibytes * 1024;
}

static void make_codes(tombola_trie_source *source) {
  int32_t *tokens = tb_must_calloc(source->count * LENGTH, sizeof *tokens);
  for (size_t i = 0; i < source->count * LENGTH; i++) tokens[i] = (int32_t)(uniform() * CODES);
  source->tokens = tokens;
  source->length = LENGTH;
}

/* Like entity names: about six tokens each, which follow Zipf's law, and an end token. */
static void make_names(tombola_trie_source *source) {
  uint64_t *starts = tb_must_calloc(source->count + 1, sizeof *starts);
  for (size_t i = 0; i < source->count; i++)
    starts[i + 1] = starts[i] + (uint64_t)fmin(2 - 4 * log1p(-uniform()), LONGEST_NAME);
  int32_t *tokens = tb_must_calloc(starts[source->count], sizeof *tokens);
  for (size_t i = 0; i < starts[source->count]; i++)
    tokens[i] = (int32_t)pow(WORDS - 1, uniform()) - 1;
  source->tokens = tokens;
  source->starts = starts;
  source->has_end_token = true;
  source->end_token = WORDS - 1;
}

/* The least that a check could cost: bringing each cache line in. */
static double time_read(const tombola_trie *trie) {
  const volatile uint8_t *bytes = trie->blob.bytes;
  const double start = seconds();
  for (size_t i = 0; i < trie->info.bytes; i += 64) (void)bytes[i];
  return seconds() - start;
}

/* Nanoseconds for a row's children and its move to one of them, over beams that go at random. */
static double time_walk(const tombola_trie *trie) {
  tb_arena arena = {0};
  uint64_t nodes[BEAMS] = {0};
  const int steps = SEARCHES * LENGTH;
  const double start = seconds();
  for (int step = 0; step < steps; step++) {
    for (int beam = 0; beam < BEAMS; beam++) {
      const tombola_tokens children = tb_node_children(trie, nodes[beam], &arena);
      const uint64_t next = tb_node_next(
          trie, nodes[beam], children.ids[(size_t)(uniform() * (double)children.count)]);
      nodes[beam] = tb_node_is_leaf(trie, next) ? 0 : next;
      tb_node_prefetch(trie, nodes[beam]);
    }
    tb_arena_reset(&arena);
  }
  const double each = (seconds() - start) / steps / BEAMS;
  tb_arena_free(&arena);
  return each * 1e9;
}

int main(int argc, char **argv) {
  tombola_trie_source source = TOMBOLA_TRIE_SOURCE_INIT;
  source.count = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
  if (!source.count) {
    fputs("usage: time_trie random|names ITEMS FILE\n", stderr);
    return 2;
  }
  (strcmp(argv[1], "names") != 0 ? make_codes : make_names)(&source);

  tombola_trie *trie;
  double start = seconds();
  TB_MUST(tombola_trie_build, &source, &trie);
  const double build_s = seconds() - start;
  const long peak = peak_bytes();
  free((void *)source.tokens);
  free((void *)source.starts);
  TB_MUST(tombola_trie_save, trie, argv[3]);
  tombola_trie_free(trie);

  start = seconds();
  TB_MUST(tombola_trie_open, argv[3], TOMBOLA_TRIE_MAP, &trie);
  const double open_s = seconds() - start;
  const double read_s = time_read(trie);
  printf(
      "{\"build_s\":%g,\"peak_bytes\":%ld,\"bytes\":%llu,\"open_s\":%g,\"read_s\":%g,\"walk_ns\":%"
      "g}\n",
      build_s, peak, (unsigned long long)trie->info.bytes, open_s, read_s, time_walk(trie));
  tombola_trie_free(trie);
  return 0;
}
