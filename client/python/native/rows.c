/* A step's parallel arrays. */
#include "client/python/native/step_parts.h"

/* The length of the first part that has an entry for each row; else a row for each of logits. */
static size_t count_rows(const tombola_step *step, const tb_parts *parts) {
  if (parts->sequences && !tb_is_several(parts->sequences)) return 1;
  PyObject *const per_row[] = {parts->sequences,    parts->kinds,         parts->logits_rows,
                               parts->drafts,       parts->logits_counts, parts->score_tokens,
                               parts->device_drafts};
  for (size_t i = 0; i < sizeof per_row / sizeof(PyObject *); i++)
    if (tb_is_several(per_row[i])) return (size_t)PyObject_Size(per_row[i]);
  return (size_t)step->logits.rows + step->sparse_count;
}

static bool fits(const tombola_step *step, const char *name, size_t count) {
  return count == step->row_count ||
         TB_REFUSE("%s has %zu entries for %u rows", name, count, step->row_count);
}

/* An entry for each row, from as many or from one for all. `field` is a pointer's address. */
static bool read_column(tb_python_step *self, PyObject *value, const char *name, tb_element element,
                        void *field) {
  if (!value) return true;
  tb_list list = {0};
  if (tb_is_several(value)) {
    TB_NEED(tb_check_ordered(value, name) &&
            tb_read_list(&self->arena, value, name, element, &list));
    TB_NEED(fits(&self->step, name, list.count));
  } else {
    const size_t size = tb_element_size(element), count = self->step.row_count;
    char *items = tb_take(&self->arena, count + 1, size);
    TB_NEED(items && tb_read_number(value, name, element, items));
    for (size_t i = 1; i < count; i++) memcpy(items + i * size, items, size);
    list.items = items;
  }
  memcpy(field, (const void *)&list.items, sizeof list.items);
  return true;
}

static bool read_lists(tb_python_step *self, PyObject *value, const char *name,
                       const tombola_tokens **lists) {
  if (!value) return true;
  tb_table table = {0};
  TB_NEED(tb_read_table(&self->arena, value, name, TB_I32, &table));
  TB_NEED(fits(&self->step, name, table.count));
  tombola_tokens *tokens = tb_take(&self->arena, table.count, sizeof *tokens);
  TB_NEED(tokens);
  for (size_t i = 0; i < table.count; i++)
    tokens[i] = (tombola_tokens){table.rows[i].items, table.rows[i].count};
  *lists = tokens;
  return true;
}

/* A row that `drafts` has no list for reads the device drafts, if there are any. */
static bool read_drafts(tb_python_step *self, const tb_parts *parts) {
  const tombola_tokens *tokens = NULL, *parents = NULL;
  const int32_t *q_rows = NULL;
  const uint32_t *limits = NULL;
  TB_NEED(read_lists(self, parts->drafts, "drafts", &tokens) &&
          read_lists(self, parts->draft_parents, "draft_parents", &parents) &&
          read_column(self, parts->q_rows, "q_rows", TB_I32, (void *)&q_rows) &&
          read_column(self, parts->draft_limits, "draft_limits", TB_U32, (void *)&limits) &&
          tb_read_device_drafts(self, parts));
  if (!tokens && !parts->device_drafts)
    return (!parents && !q_rows) || TB_REFUSE("draft_parents and q_rows need drafts");
  tombola_drafts *drafts = tb_take(&self->arena, self->step.row_count, sizeof *drafts);
  TB_NEED(drafts);
  for (uint32_t row = 0; row < self->step.row_count; row++) {
    const tombola_tokens on_device = {NULL, limits ? limits[row] : self->step.device_drafts.width};
    const tombola_tokens own = tokens && tokens[row].ids ? tokens[row] : on_device;
    const bool has_q = q_rows && q_rows[row] >= 0;
    drafts[row] = (tombola_drafts){own, parents ? parents[row].ids : NULL, has_q,
                                   has_q ? (uint32_t)q_rows[row] : 0};
    if (parents && parents[row].ids && parents[row].count != own.count)
      return TB_REFUSE("row %u has %zu drafts and %zu draft_parents", row, own.count,
                       parents[row].count);
  }
  self->step.drafts = drafts;
  return true;
}

#define COLUMN(field, element) \
  read_column(self, parts->field, #field, element, (void *)&step->field)

bool tb_read_rows(tb_python_step *self, const tb_parts *parts) {
  tombola_step *step = &self->step;
  const size_t count = count_rows(step, parts);
  if (count > TOMBOLA_MAX_ROWS)
    return TB_RAISE(TOMBOLA_LIMIT_EXCEEDED, "the step has %zu rows; the limit is %d", count,
                    TOMBOLA_MAX_ROWS);
  step->row_count = (uint32_t)count;
  /* Otherwise the logits of a whole prompt, [batch, length, vocabulary], would pass unnoticed. */
  const size_t given = (size_t)step->logits.rows + step->sparse_count;
  self->needs_search = !parts->kinds && !parts->drafts && !parts->device_drafts &&
                       !parts->logits_rows && given != count;
  if (self->needs_search && (!parts->sequences || !count)) return tb_refuse_logits_rows(step);
  /* To the SDK, logits with a row_count of 0 are a row each, and not an empty batch. */
  if (!count && (parts->sequences || parts->logits_rows))
    step->logits.rows = step->sparse_count = step->draft_logits.rows = 0;
  return COLUMN(sequences, TB_U64) && COLUMN(kinds, TB_U32) && COLUMN(logits_rows, TB_U32) &&
         COLUMN(logits_counts, TB_U32) && COLUMN(mask_rows, TB_I32) && COLUMN(positions, TB_I64) &&
         COLUMN(seeds, TB_U64) &&
         read_lists(self, parts->score_tokens, "score_tokens", &step->score_tokens) &&
         read_drafts(self, parts);
}
