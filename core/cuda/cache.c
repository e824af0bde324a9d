#include "core/cuda/cache.h"

#include "core/base/error.h"
#include "core/cuda/overlays.h"

/* A generation has room for this many times what is in use, so that it seldom fills. */
enum { ROOM = 3, OVERLAY = 0 };

void tb_cuda_cache_start(tb_cuda_cache *cache) {
  cache->fill = cache->settled;
  tb_copies_truncate(&cache->young.copies, cache->settled.copy_count);
  cache->staging.used = cache->merges.used = cache->demand = 0;
  cache->attempt++;
}

static bool has_room(const tb_cuda_cache *cache) {
  return cache->fill.front + cache->fill.back <= cache->young.memory.size;
}

bool tb_cuda_cache_fits(const tb_cuda_cache *cache) {
  return has_room(cache) && tb_cuda_arena_fits(&cache->staging) &&
         tb_cuda_arena_fits(&cache->merges);
}

/* Takes room at one end of the young generation. */
static tb_copy add(tb_cuda_cache *cache, tb_copy_name name, size_t bytes, bool is_merged) {
  const tb_buffer *memory = &cache->young.memory;
  tb_copy copy = {name, NULL, tb_cuda_aligned(bytes), cache->attempt};
  *(is_merged ? &cache->fill.back : &cache->fill.front) += copy.bytes;
  if (has_room(cache))
    copy.device = (char *)memory->data +
                  (is_merged ? memory->size - cache->fill.back : cache->fill.front - copy.bytes);
  cache->demand += copy.bytes;
  if (name.parts[0] > cache->newest_version) cache->newest_version = name.parts[0];
  tb_copies_add(&cache->young.copies, copy);
  return copy;
}

/* With no changes, a merge moves the bytes as they are, whatever they hold. */
static tb_cuda_overlay as_overlay(tb_copy copy) {
  return (tb_cuda_overlay){copy.device, (uint32_t)(copy.bytes / TB_CUDA_ENTRY_BYTES), false};
}

static tb_copy add_merged(tb_cuda_cache *cache, tb_copy_name name, size_t bytes, tb_copy base,
                          tb_cuda_overlay changes) {
  const tb_copy merged = add(cache, name, bytes, true);
  const tb_cuda_merge merge = {as_overlay(base), changes, as_overlay(merged)};
  tb_cuda_copy(&cache->merges, &merge, sizeof merge);
  return merged;
}

/* For a list that enters the young generation, whether from the old one or from the host. */
static void count_arrival(tb_cuda_cache *cache, uint64_t version, size_t bytes) {
  if (version <= cache->newest_before_young) cache->fill.survivors += bytes;
}

/* False if neither generation has it. */
static bool find(tb_cuda_cache *cache, tb_copy_name name, tb_copy *found) {
  tb_copy *copy = tb_copies_find(&cache->young.copies, name);
  if (copy) {
    if (copy->last_use != cache->attempt) cache->demand += copy->bytes;
    copy->last_use = cache->attempt;
    *found = *copy;
    return true;
  }
  copy = tb_copies_find(&cache->old.copies, name);
  if (!copy) return false;
  count_arrival(cache, name.parts[0], copy->bytes);
  *found = add_merged(cache, name, copy->bytes, *copy, (tb_cuda_overlay){0});
  return true;
}

const void *tb_cuda_cache_list(tb_cuda_cache *cache, uint64_t version, uint32_t kind,
                               const void *items, size_t bytes) {
  const tb_copy_name name = {{version, kind, bytes}};
  tb_copy copy;
  if (find(cache, name, &copy)) return copy.device;
  count_arrival(cache, version, bytes);
  tb_cuda_copy(&cache->staging, items, bytes);
  return add(cache, name, bytes, false).device;
}

tb_cuda_overlay tb_cuda_cache_overlay(tb_cuda_cache *cache, const tb_row_plan *plan,
                                      tb_cuda_arena *tables) {
  const tb_overlay_log *log = plan->log;
  const tb_copy_name name = {{log->version, OVERLAY}}, last = {{log->last_version, OVERLAY}};
  tb_copy copy;
  if (find(cache, name, &copy)) return as_overlay(copy);
  const tb_copy *base = tb_copies_find(&cache->young.copies, last);
  const size_t bytes = (size_t)plan->overlay->count * TB_CUDA_ENTRY_BYTES;
  if (!base) {
    count_arrival(cache, log->last_version ? log->last_version : log->version, bytes);
    base = tb_copies_find(&cache->old.copies, last);
  }
  if (base)
    return as_overlay(add_merged(cache, name, (size_t)log->first_count * TB_CUDA_ENTRY_BYTES, *base,
                                 tb_cuda_copy_overlays(tables, &log->last_changes, NULL)));
  void *staged = tb_cuda_take(&cache->staging, bytes).host;
  if (staged) tb_cuda_write_overlay(staged, plan->overlay);
  return as_overlay(add(cache, name, bytes, false));
}

tb_cuda_upload tb_cuda_cache_settle(tb_cuda_cache *cache) {
  const size_t start = cache->settled.front;
  cache->settled = cache->fill;
  cache->settled.copy_count = cache->young.copies.count;
  if (!cache->staging.used) return (tb_cuda_upload){0};
  return (tb_cuda_upload){(char *)cache->young.memory.data + start, cache->staging.pinned.data,
                          cache->staging.used};
}

/* Makes the old generation young again, and empty. */
static void swap_generations(tb_cuda_cache *cache) {
  tb_cuda_cache_start(cache);
  const tb_cache_generation cleared = cache->old;
  cache->old = cache->young;
  cache->young = cleared;
  cache->settled = (tb_cache_fill){0};
  cache->newest_before_young = cache->newest_version;
  tb_cuda_cache_start(cache);
}

void tb_cuda_cache_clear(tb_cuda_cache *cache) {
  swap_generations(cache);
  swap_generations(cache);
}

tombola_status tb_cuda_cache_make_room(const tb_device *device, tb_cuda_cache *cache,
                                       tombola_error *error) {
  TB_TRY(tb_cuda_arena_reserve(device, &cache->staging, cache->staging.used, error));
  TB_TRY(tb_cuda_arena_reserve(device, &cache->merges, cache->merges.used, error));
  if (has_room(cache)) return TOMBOLA_OK;
  const size_t needed = ROOM * cache->demand, wanted = ROOM * cache->settled.survivors;
  swap_generations(cache);
  /* Without this much the results are the same, but more is uploaded. */
  if (wanted > needed && !cache->is_reserved)
    (void)tb_buffer_reserve(device, &cache->young.memory, wanted, NULL);
  return tb_buffer_reserve(device, &cache->young.memory, needed, error);
}

tombola_status tb_cuda_cache_reserve(const tb_device *device, tb_cuda_cache *cache, size_t lists,
                                     size_t bytes, tombola_error *error) {
  TB_TRY(tb_cuda_arena_reserve(device, &cache->staging, bytes, error));
  TB_TRY(tb_cuda_arena_reserve(device, &cache->merges, lists * sizeof(tb_cuda_merge), error));
  cache->is_reserved |= bytes > 0;
  if (ROOM * bytes <= cache->young.memory.size && ROOM * bytes <= cache->old.memory.size)
    return TOMBOLA_OK;
  tb_cuda_cache_clear(cache);
  TB_TRY(tb_buffer_reserve(device, &cache->young.memory, ROOM * bytes, error));
  return tb_buffer_reserve(device, &cache->old.memory, ROOM * bytes, error);
}

void tb_cuda_cache_free(const tb_device *device, tb_cuda_cache *cache) {
  tb_buffer_free(device, &cache->young.memory);
  tb_buffer_free(device, &cache->old.memory);
  tb_copies_free(&cache->young.copies);
  tb_copies_free(&cache->old.copies);
  tb_cuda_arena_free(device, &cache->staging);
  tb_cuda_arena_free(device, &cache->merges);
}
