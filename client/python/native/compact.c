/* Handle.compact(step, count): the width, and bytearrays of ids, logits, counts, normalisers and
 * whether each row is partial. */
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"

PyObject *tb_compact_rows(PyObject *object, PyObject *arguments) {
  PyObject *argument, *given;
  uint32_t width = 0;
  TB_NEED(PyArg_ParseTuple(arguments, "OO", &argument, &given) &&
          tb_read_number(given, "count", TB_U32, &width));
  TB_ENTERED *self = tb_enter(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step);
  if (width > step->step.vocab_size) width = step->step.vocab_size;
  const size_t count = step->step.logits.rows;
  int32_t *ids;
  uint32_t *counts;
  float *logits;
  double *sums;
  bool *partial;
  TB_OWNED *id_bytes = tb_new_bytes(count, width * sizeof *ids, (void *)&ids);
  TB_OWNED *logit_bytes = tb_new_bytes(count, width * sizeof *logits, (void *)&logits);
  TB_OWNED *count_bytes = tb_new_bytes(count, sizeof *counts, (void *)&counts);
  TB_OWNED *sum_bytes = tb_new_bytes(count, sizeof *sums, (void *)&sums);
  TB_OWNED *partial_bytes = tb_new_bytes(count, sizeof *partial, (void *)&partial);
  tombola_sparse_row *rows = tb_take(&step->arena, count, sizeof *rows);
  TB_NEED(id_bytes && logit_bytes && count_bytes && sum_bytes && partial_bytes && rows);
  TB_CALL(tombola_compact, self->handle, &step->step, width, ids, logits, rows);
  for (size_t i = 0; i < count; i++) {
    counts[i] = rows[i].count;
    sums[i] = rows[i].log_normalizer;
    partial[i] = rows[i].partial;
  }
  return Py_BuildValue("IOOOOO", width, id_bytes, logit_bytes, count_bytes, sum_bytes,
                       partial_bytes);
}
