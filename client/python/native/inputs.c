/* A step's logits, masks and draft distributions. */
#include "client/python/native/step_parts.h"

static tombola_memory memory_of(const tb_tensor *tensor) {
  return tensor->device == TB_HOST ? TOMBOLA_HOST : TOMBOLA_DEVICE;
}

static const tb_tensor *borrow_matrix(tb_python_step *self, PyObject *value, const char *name) {
  const tb_tensor *tensor = tb_step_borrow(self, value, name);
  TB_NEED(tensor && (tensor->axes || TB_REFUSE("%s is one number, and not rows of them", name)));
  /* Before any copy is made. */
  const size_t rows = tb_tensor_rows(tensor), width = tb_tensor_width(tensor);
  TB_NEED((rows <= TOMBOLA_MAX_READS && width <= TOMBOLA_MAX_VOCAB_SIZE) ||
          TB_RAISE(TOMBOLA_LIMIT_EXCEEDED, "%s is %zu by %zu; the limit is %d by %d", name, rows,
                   width, TOMBOLA_MAX_READS, TOMBOLA_MAX_VOCAB_SIZE));
  return tensor;
}

/* The rows where they are, if the SDK can step through them, and else a packed copy. */
static bool place_rows(tb_arena *arena, const tb_tensor *tensor, const char *name, size_t alignment,
                       const void **data, size_t *stride) {
  *data = tensor->data;
  if (tb_tensor_has_rows(tensor, stride) && (uintptr_t)tensor->data % alignment == 0) return true;
  if (tensor->device != TB_HOST)
    return TB_REFUSE("%s is on a GPU, and its rows are not contiguous and evenly spaced", name);
  *stride = tb_tensor_width(tensor);
  *data = tb_gather(arena, tensor, name);
  return *data;
}

static PyObject *as_tensor(PyObject *value) {
  if (!PyList_Check(value) && !PyTuple_Check(value)) return Py_NewRef(value);
  TB_OWNED *numpy = PyImport_ImportModule("numpy");
  return numpy ? PyObject_CallMethod(numpy, "asarray", "Os", value, "float32") : NULL;
}

/* *columns is how many to use of each row, or 0 for all. */
static bool read_logits(tb_python_step *self, PyObject *value, const char *name, uint32_t *columns,
                        tombola_logits *logits) {
  if (!value) return true;
  TB_OWNED *array = as_tensor(value);
  const tb_tensor *tensor = array ? borrow_matrix(self, array, name) : NULL;
  TB_NEED(tensor);
  const size_t width = tb_tensor_width(tensor);
  if (*columns > width)
    return TB_REFUSE("%s has %zu columns, for a vocabulary of %u", name, width, *columns);
  if (!*columns) *columns = (uint32_t)width;
  *logits = (tombola_logits){
      .rows = (uint32_t)tb_tensor_rows(tensor), .stride = width, .memory = memory_of(tensor)};
  if (tensor->code != kDLFloat && tensor->code != kDLBfloat)
    return PyErr_Format(PyExc_TypeError,
                        "%s must be f32, f16, bf16 or f64, in this machine's byte order", name);
  if (tensor->item_size == sizeof(double)) {
    if (logits->memory != TOMBOLA_HOST) return TB_REFUSE("%s is f64 on a GPU; make it f32", name);
    logits->data = tb_convert(&self->arena, tensor, name, TB_F32);
    return logits->data;
  }
  if (tensor->item_size == 2) logits->dtype = tensor->code == kDLFloat ? TOMBOLA_F16 : TOMBOLA_BF16;
  return place_rows(&self->arena, tensor, name, 1, &logits->data, &logits->stride);
}

static bool read_masks(tb_python_step *self, PyObject *value, tombola_masks *masks) {
  if (!value) return true;
  const tb_tensor *tensor = borrow_matrix(self, value, "masks");
  TB_NEED(tensor);
  if ((tensor->code != kDLInt && tensor->code != kDLUInt) || tensor->item_size != sizeof(int32_t))
    return PyErr_Format(PyExc_TypeError,
                        "masks must be int32 words of 32 tokens each; see tombola.pack_masks");
  const void *data;
  size_t stride;
  TB_NEED(place_rows(&self->arena, tensor, "masks", alignof(int32_t), &data, &stride));
  *masks = (tombola_masks){data, (uint32_t)tb_tensor_rows(tensor),
                           (uint32_t)tb_tensor_width(tensor), stride, memory_of(tensor)};
  return true;
}

/* The `ids` of a Sparse or a Probabilities, and the numbers that go with them. */
static bool read_pairs(tb_arena *arena, PyObject *value, const char *type, const char *field,
                       tb_table *ids, tb_table *numbers) {
  TB_OWNED *first = tb_attribute(value, "ids");
  TB_OWNED *second = first ? tb_attribute(value, field) : NULL;
  TB_NEED(second);
  if (first == Py_None || second == Py_None) return TB_WRONG_TYPE("sparse rows", type, value);
  TB_NEED(tb_read_table(arena, first, "ids", TB_I32, ids) &&
          tb_read_table(arena, second, field, TB_F32, numbers));
  if (ids->count != numbers->count)
    return TB_REFUSE("there are %zu rows of ids and %zu of %s", ids->count, numbers->count, field);
  for (size_t i = 0; i < ids->count; i++)
    if (ids->rows[i].count != numbers->rows[i].count)
      return TB_REFUSE("row %zu has %zu ids and %zu %s", i, ids->rows[i].count,
                       numbers->rows[i].count, field);
  return true;
}

/* A Sparse has one flag for all its rows, or one for each. */
static bool read_partial(tb_arena *arena, PyObject *value, tombola_sparse_row *rows, size_t count) {
  TB_OWNED *given = tb_attribute(value, "partial");
  TB_NEED(given);
  const bool several = tb_is_several(given);
  float for_all = 0;
  tb_list each = {0};
  TB_NEED(several ? tb_read_list(arena, given, "partial", TB_F32, &each)
                  : tb_read_number(given, "partial", TB_F32, &for_all));
  if (several && each.count != count)
    return TB_REFUSE("partial has %zu entries for %zu rows", each.count, count);
  for (size_t i = 0; i < count; i++)
    rows[i].partial = (several ? ((const float *)each.items)[i] : for_all) != 0;
  return true;
}

static bool read_sparse(tb_arena *arena, PyObject *value, tombola_step *step) {
  if (!value) return true;
  tb_table ids = {0}, logits = {0};
  tb_list sums = {0};
  TB_OWNED *given = tb_attribute(value, "log_normalizers");
  TB_NEED(given && read_pairs(arena, value, "a Sparse", "logits", &ids, &logits) &&
          tb_read_list(arena, given, "log_normalizers", TB_F64, &sums));
  const double *sum = sums.items;
  if (sum && sums.count != ids.count)
    return TB_REFUSE("there are %zu log_normalizers for %zu rows", sums.count, ids.count);
  tombola_sparse_row *rows = tb_take(arena, ids.count, sizeof *rows);
  TB_NEED(rows);
  for (size_t i = 0; i < ids.count; i++)
    rows[i] = (tombola_sparse_row){.ids = ids.rows[i].items,
                                   .logits = logits.rows[i].items,
                                   .count = (uint32_t)ids.rows[i].count,
                                   .has_log_normalizer = sum != NULL,
                                   .log_normalizer = sum ? sum[i] : 0};
  step->sparse = rows;
  step->sparse_count = (uint32_t)ids.count;
  return read_partial(arena, value, rows, ids.count);
}

static bool read_probabilities(tb_arena *arena, PyObject *value, tombola_step *step) {
  if (!value) return true;
  tb_table ids = {0}, shares = {0};
  TB_NEED(read_pairs(arena, value, "a Probabilities", "probabilities", &ids, &shares));
  tombola_probabilities *rows = tb_take(arena, ids.count, sizeof *rows);
  TB_NEED(rows);
  for (size_t i = 0; i < ids.count; i++)
    rows[i] = (tombola_probabilities){ids.rows[i].items, shares.rows[i].items,
                                      (uint32_t)ids.rows[i].count};
  step->draft_probabilities = rows;
  step->draft_probability_count = (uint32_t)ids.count;
  return true;
}

/* Columns past the vocabulary's end are padding. */
static bool read_slice(tb_python_step *self, PyObject *value) {
  uint32_t columns = 0;
  TB_NEED(read_logits(self, value, "logits", &columns, &self->step.logits));
  const uint32_t vocab_size = self->step.vocab_size;
  const uint32_t begin = self->slice.begin < vocab_size ? self->slice.begin : vocab_size;
  self->slice = (tombola_slice){begin, columns < vocab_size - begin ? begin + columns : vocab_size};
  return true;
}

bool tb_read_inputs(tb_python_step *self, const tb_parts *parts) {
  tombola_step *step = &self->step;
  TB_NEED(tb_read_number(parts->vocab_size, "vocab_size", TB_U32, &step->vocab_size));
  TB_NEED(
      tb_read_number(parts->draft_vocab_size, "draft_vocab_size", TB_U32, &step->draft_vocab_size));
  TB_NEED(self->is_sharded
              ? read_slice(self, parts->logits)
              : read_logits(self, parts->logits, "logits", &step->vocab_size, &step->logits));
  self->logits_axes = self->tensors[0].axes;
  self->logits_batch = self->tensors[0].shape[0];
  TB_NEED(read_logits(self, parts->draft_logits, "draft_logits", &step->draft_vocab_size,
                      &step->draft_logits));
  if (!step->vocab_size && parts->sparse) return TB_REFUSE("sparse rows need a vocab_size");
  if (!step->vocab_size) step->vocab_size = step->draft_vocab_size;
  return read_masks(self, parts->masks, &step->masks) &&
         read_sparse(&self->arena, parts->sparse, step) &&
         read_probabilities(&self->arena, parts->draft_probabilities, step);
}
