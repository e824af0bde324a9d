#include "core/sequence/patterns.h"

#include <wchar.h>

/* The index of the first `token`, or `count`. wmemchr is the C library's vectorised search for a
 * 32-bit value. */
static size_t find_token(const int32_t *ids, size_t count, int32_t token) {
  _Static_assert(sizeof(wchar_t) == sizeof *ids, "wchar_t has 32 bits");
  const wchar_t *found = count ? wmemchr((const wchar_t *)ids, (wchar_t)token, count) : NULL;
  return found ? (size_t)((const int32_t *)found - ids) : count;
}

/* Whether `tokens` ends with all of the phrase but its last token. */
static bool leads_up_to(tombola_tokens tokens, tombola_tokens phrase) {
  const size_t lead = phrase.count - 1;
  return lead <= tokens.count &&
         !memcmp(tokens.ids + tokens.count - lead, phrase.ids, lead * sizeof *phrase.ids);
}

static tombola_finish finish_at_length(const tombola_settings *settings, size_t length) {
  return settings->max_tokens >= 0 && length >= (size_t)settings->max_tokens
             ? TOMBOLA_FINISH_MAX_TOKENS
             : TOMBOLA_FINISH_RUNNING;
}

tombola_finish tb_finish_after(const tombola_settings *settings, tombola_tokens output,
                               int32_t token) {
  if (output.count >= (size_t)settings->min_tokens) {
    const tombola_tokens stops = settings->stop_tokens;
    if (find_token(stops.ids, stops.count, token) < stops.count) return TOMBOLA_FINISH_STOP_TOKEN;
    for (size_t i = 0; i < settings->stop_sequences.count; i++) {
      const tombola_tokens phrase = settings->stop_sequences.items[i];
      if (phrase.ids[phrase.count - 1] == token && leads_up_to(output, phrase))
        return TOMBOLA_FINISH_STOP_SEQUENCE;
    }
  }
  return finish_at_length(settings, output.count + 1);
}

tombola_finish tb_finish_of(const tombola_settings *settings, tombola_tokens output) {
  if (!output.count) return finish_at_length(settings, 0);
  output.count--;
  return tb_finish_after(settings, output, output.ids[output.count]);
}

/* A list that grows in an arena. */
typedef struct collector {
  tb_arena *arena;
  int32_t *ids;
  size_t count, capacity;
} collector;

static bool collect(collector *list, int32_t token) {
  if (list->count == list->capacity) {
    list->capacity = 2 * list->capacity + 16;
    int32_t *ids = TB_ARENA_NEW(list->arena, int32_t, list->capacity);
    if (!ids) return false;
    if (list->count) memcpy(ids, list->ids, list->count * sizeof *ids);
    list->ids = ids;
  }
  list->ids[list->count++] = token;
  return true;
}

/* Collects the last token of each n-gram that the history has had and now leads up to again. */
static bool collect_repeats(collector *list, tombola_tokens history, size_t size) {
  for (size_t start = 0; start + size <= history.count; start++) {
    if (size > 1) {
      const size_t starts_left = history.count - size + 1 - start;
      const size_t skipped =
          find_token(history.ids + start + size - 2, starts_left, history.ids[history.count - 1]);
      if (skipped == starts_left) break;
      start += skipped;
    }
    const tombola_tokens gram = {history.ids + start, size};
    if (leads_up_to(history, gram) && !collect(list, gram.ids[size - 1])) return false;
  }
  return true;
}

bool tb_list_forbidden(const tombola_settings *settings, const tb_history *history, tb_arena *arena,
                       tombola_tokens *forbidden) {
  const tombola_tokens all = {history->tokens, history->length};
  collector list = {.arena = arena};
  if (history->length - history->prompt_length < (uint32_t)settings->min_tokens)
    for (size_t i = 0; i < settings->stop_tokens.count; i++)
      if (!collect(&list, settings->stop_tokens.ids[i])) return false;
  for (size_t i = 0; i < settings->bad_words.count; i++) {
    const tombola_tokens word = settings->bad_words.items[i];
    if (leads_up_to(all, word) && !collect(&list, word.ids[word.count - 1])) return false;
  }
  if (settings->no_repeat_ngram && !collect_repeats(&list, all, (size_t)settings->no_repeat_ngram))
    return false;
  *forbidden = (tombola_tokens){list.ids, list.count};
  return true;
}
