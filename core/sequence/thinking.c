#include "core/sequence/thinking.h"

#include "core/sequence/token_list.h"

static bool are_equal(const int32_t *a, const int32_t *b, size_t count) {
  return !count || (*a == *b && !memcmp(a, b, count * sizeof *a));
}

/* ---- Loops ---- */

/* The least length of the history, from `least` on, at which its output ends with a loop; or 0.
 *
 * In a loop of period p, each of the last (count - 1) * p tokens equals the one p before it. They
 * are compared from the last, so that one mismatch rules out every length that would include it. */
static uint32_t first_loop_end(const tombola_settings *settings, const tb_history *history,
                               uint32_t least) {
  const int32_t *tokens = history->tokens;
  uint32_t found = 0, most = history->length;
  for (uint32_t period = 1; period <= (uint32_t)settings->loop_period && least <= most; period++) {
    const uint32_t copied = ((uint32_t)settings->loop_count - 1) * period;
    const uint32_t earliest = history->prompt_length + period + copied;
    if (earliest > most) break;
    for (uint32_t end = earliest > least ? earliest : least; end <= most;) {
      uint32_t first = end;
      while (first > end - copied && tokens[first - 1] == tokens[first - 1 - period]) first--;
      if (first == end - copied) {
        found = end;
        most = end - 1;
      }
      end = first + copied;
    }
  }
  return found;
}

bool tb_ends_in_loop(const tb_thinking *thinking, const tombola_settings *settings,
                     const tb_history *history) {
  return !thinking->is_open &&
         history->length - history->prompt_length >= (uint32_t)settings->min_tokens &&
         first_loop_end(settings, history, history->length);
}

/* ---- Blocks ---- */

/* The least length of the history, from `least` on, at which it ends with the marker; or 0. The
 * marker is no longer than `least`. */
static uint32_t first_marker_end(tombola_tokens marker, const tb_history *history, uint32_t least) {
  for (uint32_t end = least; end <= history->length; end++) {
    end += (uint32_t)tb_find_token(history->tokens + end - 1, history->length - end + 1,
                                   marker.ids[marker.count - 1]);
    if (end <= history->length &&
        are_equal(history->tokens + end - marker.count, marker.ids, marker.count))
      return end;
  }
  return 0;
}

void tb_thinking_follow(tb_thinking *thinking, const tombola_settings *settings,
                        const tb_history *history, uint32_t from) {
  if (!settings->thinking_start.count) return;
  uint32_t least = from + 1; /* the first length that has not been looked at */
  for (;;) {
    const tombola_tokens marker =
        thinking->is_open ? settings->thinking_end : settings->thinking_start;
    const uint32_t earliest = thinking->since + (uint32_t)marker.count;
    const uint32_t end = first_marker_end(marker, history, earliest > least ? earliest : least);
    if (!end) break;
    *thinking = (tb_thinking){!thinking->is_open, end, 0};
    least = end;
  }
  if (thinking->is_open && !thinking->loop_end)
    thinking->loop_end = first_loop_end(settings, history, least);
}

void tb_thinking_truncate(tb_thinking *thinking, const tombola_settings *settings,
                          const tb_history *history) {
  if (thinking->loop_end > history->length) thinking->loop_end = 0;
  if (thinking->since <= history->length) return;
  *thinking = (tb_thinking){0};
  tb_thinking_follow(thinking, settings, history, 0);
}

bool tb_same_thinking(const tombola_settings *settings, const tombola_settings *other) {
  return tb_same_tokens(settings->thinking_start, other->thinking_start) &&
         tb_same_tokens(settings->thinking_end, other->thinking_end) &&
         (!settings->thinking_start.count || (settings->loop_period == other->loop_period &&
                                              settings->loop_count == other->loop_count));
}

const int32_t *tb_closing_token(const tb_thinking *thinking, const tombola_settings *settings,
                                const tb_history *history) {
  const size_t thought = history->length - thinking->since;
  /* A budget of -1 becomes one that no block spends. */
  if (!thinking->is_open || (!thinking->loop_end && thought < (uint32_t)settings->thinking_budget))
    return NULL;
  const tombola_tokens message = settings->thinking_message, end = settings->thinking_end;
  const int32_t *now = history->tokens + history->length;
  /* The longest part of the two that the block ends with. Each forced token makes it one longer. */
  size_t done = message.count + end.count - 1;
  if (done > thought) done = thought;
  for (;; done--) {
    const size_t of_end = done > message.count ? done - message.count : 0;
    if (are_equal(now - done, message.ids, done - of_end) &&
        are_equal(now - of_end, end.ids, of_end))
      return done < message.count ? message.ids + done : end.ids + of_end;
  }
}

const int32_t *tb_opening_token(const tb_thinking *thinking, const tombola_settings *settings,
                                const tb_history *history) {
  const tombola_tokens output = tb_output_of(history), start = settings->thinking_start;
  const bool is_opening = !thinking->is_open && thinking->since <= history->prompt_length &&
                          output.count < start.count &&
                          are_equal(output.ids, start.ids, output.count);
  return is_opening ? start.ids + output.count : NULL;
}
