#include "core/settings/search.h"

#include "core/base/error.h"

int32_t tb_widest_beam(const tombola_settings *settings) {
  const tombola_tokens widths = settings->beam_widths;
  int32_t widest = widths.count ? 0 : settings->beam_width;
  for (size_t i = 0; i < widths.count; i++)
    if (widths.ids[i] > widest) widest = widths.ids[i];
  return widest;
}

tombola_status tb_check_beam_widths(tombola_tokens widths, tombola_error *error) {
  for (size_t i = 0; i < widths.count; i++)
    if (widths.ids[i] < 1 || widths.ids[i] > TOMBOLA_MAX_BEAM_WIDTH)
      return TB_INVALID(error, "beam_widths: the width of step %zu must be from 1 to %d, not %d",
                        i + 1, TOMBOLA_MAX_BEAM_WIDTH, widths.ids[i]);
  return TOMBOLA_OK;
}

/* The first setting that would make a sample of beams something else than a sample. */
static const char *not_for_sampling(const tombola_settings *settings) {
  if (settings->beam_widths.count) return "beam_widths";
  if (settings->beam_margin >= 0) return "beam_margin";
  if (settings->beam_prefix_cap) return "beam_prefix_cap";
  if (settings->repetition_penalty != 1) return "repetition_penalty";
  if (settings->length_penalty != 1 && settings->length_penalty != 0) return "length_penalty";
  return settings->early_stopping ? "early_stopping" : NULL;
}

static const char *only_for_searches(const tombola_settings *settings) {
  if (settings->beam_margin >= 0) return "beam_margin";
  if (settings->beam_prefix_cap) return "beam_prefix_cap";
  return settings->beam_sampling ? "beam_sampling" : NULL;
}

tombola_status tb_check_search_settings(const tombola_settings *settings, tombola_error *error) {
  const int32_t widest = tb_widest_beam(settings);
  if (settings->beam_prefix_length != 1 && !settings->beam_prefix_cap)
    return TB_INVALID(error, "beam_prefix_length has no effect without beam_prefix_cap");
  if (!widest && only_for_searches(settings))
    return TB_INVALID(error, "%s is for a beam search: give beam_width too",
                      only_for_searches(settings));
  if (settings->beam_width && settings->beam_width != widest)
    return TB_INVALID(
        error, "beam_width is %d, but the widest of beam_widths is %d; give only one of them",
        settings->beam_width, widest);
  if (settings->beam_sampling && not_for_sampling(settings))
    return TB_INVALID(error, "beam_sampling cannot use %s", not_for_sampling(settings));
  return TOMBOLA_OK;
}
