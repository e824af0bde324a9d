/* Handle.speculate: the SDK's loop, with Python's functions as its callbacks. A Step brings the
 * sequence, as its one change, and the models' buffers, as its logits and draft logits. */
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"
#include "client/python/native/results.h"

typedef struct callbacks {
  PyThreadState *thread; /* saved while the loop itself runs */
  PyObject *on_token;
  PyObject *fill_mask, *advance, *roll_back; /* of the constraint, if there is one */
} callbacks;

typedef struct model {
  callbacks *shared;
  PyObject *function; /* its forward, or the drafter's propose */
  const char *buffer;
  size_t row_bytes;
} model;

/* An exception stays set while the loop unwinds, and takes the place of this status. */
static tombola_status resume(callbacks *shared, bool succeeded, bool stop) {
  shared->thread = PyEval_SaveThread();
  if (!succeeded) return TOMBOLA_INVALID_ARGUMENT;
  return stop ? TOMBOLA_FINISHED : TOMBOLA_OK;
}

static PyObject *new_copy(const void *items, size_t count) {
  return PyByteArray_FromStringAndSize(items, (Py_ssize_t)(count * sizeof(int32_t)));
}

static bool call_forward(PyObject *function, const tombola_forward *call, size_t first_row) {
  TB_OWNED *answer = PyObject_CallFunction(
      function, "NnnIn", new_copy(call->tokens.ids, call->tokens.count), (Py_ssize_t)call->cached,
      (Py_ssize_t)call->rolled_back, call->rows, (Py_ssize_t)first_row);
  return answer;
}

static tombola_status forward(void *context, const tombola_forward *call, tombola_error *error) {
  (void)error;
  const model *self = context;
  const size_t first_row = (size_t)((const char *)call->logits - self->buffer) / self->row_bytes;
  PyEval_RestoreThread(self->shared->thread);
  return resume(self->shared, call_forward(self->function, call, first_row), false);
}

static bool call_propose(PyObject *function, tombola_tokens tokens, int32_t *drafts,
                         uint32_t *count) {
  TB_SCRATCH arena = {0};
  TB_OWNED *answer =
      PyObject_CallFunction(function, "NI", new_copy(tokens.ids, tokens.count), *count);
  tombola_tokens proposal = {0};
  TB_NEED(answer && tb_read_tokens(&arena, answer, "a proposal", &proposal));
  if (proposal.count < *count) *count = (uint32_t)proposal.count;
  for (uint32_t i = 0; i < *count; i++) drafts[i] = proposal.ids[i];
  return true;
}

static tombola_status propose(void *context, tombola_tokens tokens, int32_t *drafts,
                              uint32_t *count, tombola_error *error) {
  (void)error;
  const model *self = context;
  PyEval_RestoreThread(self->shared->thread);
  return resume(self->shared, call_propose(self->function, tokens, drafts, count), false);
}

static tombola_status on_token(void *context, const tombola_emitted *emitted,
                               tombola_error *error) {
  (void)error;
  callbacks *shared = context;
  PyEval_RestoreThread(shared->thread);
  PyObject *answer = PyObject_CallFunction(
      shared->on_token, "iIiiNdINNdIdN", emitted->token, emitted->position, emitted->was_draft,
      emitted->finish, tb_new_items(emitted->items), (double)emitted->logprob, emitted->rank,
      new_copy(emitted->top_tokens, emitted->top_count),
      new_copy(emitted->top_logprobs, emitted->top_count), (double)emitted->entropy,
      emitted->kept_count, (double)emitted->kept_logprob,
      new_copy(emitted->kept_tokens.ids, (uint32_t)emitted->kept_tokens.count));
  const bool succeeded = answer, stop = answer == Py_True;
  Py_XDECREF(answer);
  return resume(shared, succeeded, stop);
}

/* Python fills a copy, since an array over the loop's own mask could outlive the loop. */
static bool call_fill_mask(PyObject *function, int32_t *mask, uint32_t words) {
  TB_OWNED *copy = new_copy(mask, words);
  TB_OWNED *answer = copy ? PyObject_CallFunctionObjArgs(function, copy, NULL) : NULL;
  const size_t bytes = words * sizeof *mask;
  TB_NEED(answer && ((size_t)PyByteArray_Size(copy) == bytes || TB_REFUSE("the mask was resized")));
  memcpy(mask, PyByteArray_AsString(copy), bytes);
  return true;
}

static tombola_status fill_mask(void *context, int32_t *mask, uint32_t words,
                                tombola_error *error) {
  (void)error;
  callbacks *shared = context;
  PyEval_RestoreThread(shared->thread);
  return resume(shared, call_fill_mask(shared->fill_mask, mask, words), false);
}

static tombola_status call_with_number(callbacks *shared, PyObject *function, long number) {
  PyEval_RestoreThread(shared->thread);
  PyObject *answer = PyObject_CallFunction(function, "l", number);
  const bool succeeded = answer;
  Py_XDECREF(answer);
  return resume(shared, succeeded, false);
}

static tombola_status advance(void *context, int32_t token, tombola_error *error) {
  (void)error;
  return call_with_number(context, ((callbacks *)context)->advance, token);
}

static tombola_status roll_back(void *context, uint32_t count, tombola_error *error) {
  (void)error;
  return call_with_number(context, ((callbacks *)context)->roll_back, count);
}

static bool describe_model(const tb_tensor *tensor, const tombola_logits *logits,
                           uint32_t vocab_size, size_t rows, model *context,
                           tombola_model *described) {
  if (logits->data != tensor->data || tensor->read_only || tensor->axes != 2 || !vocab_size ||
      logits->rows < rows)
    return TB_REFUSE("a model's buffer must be %zu writable, contiguous rows of f32, f16 or bf16",
                     rows);
  context->buffer = tensor->data;
  context->row_bytes = logits->stride * tensor->item_size;
  *described = (tombola_model){forward,       context,        vocab_size,    tensor->data,
                               logits->dtype, logits->stride, logits->memory};
  return true;
}

static PyObject *new_report(const tombola_speculation_report *report, uint32_t max_drafts) {
  const Py_ssize_t bytes = (Py_ssize_t)(max_drafts * sizeof(uint64_t));
  return Py_BuildValue("(iiKKKKKdd)(y#y#y#)", report->finish, report->rule, report->seed,
                       report->rounds, report->drafted, report->accepted, report->tokens,
                       report->acceptance_rate, report->tokens_per_target_call, report->drafted_at,
                       bytes, report->accepted_at, bytes, report->acceptance_rate_at, bytes);
}

static bool describe(const tb_python_step *given, model *target, model *drafter,
                     tombola_speculation *asked) {
  const tombola_step *step = &given->step;
  if (step->change_count != 1) return TB_REFUSE("a speculation is of one sequence");
  asked->sequence = step->changes->sequence;
  asked->state = step->changes->state;
  asked->cuda_stream = step->cuda_stream;
  TB_NEED(describe_model(&given->tensors[0], &step->logits, step->vocab_size, asked->max_drafts + 1,
                         target, &asked->target));
  if (given->tensor_count > 1)
    return describe_model(&given->tensors[1], &step->draft_logits, step->draft_vocab_size,
                          asked->max_drafts, drafter, &asked->drafter);
  asked->propose = propose;
  asked->drafter.context = drafter;
  return true;
}

PyObject *tb_speculate(PyObject *object, PyObject *arguments) {
  callbacks shared = {0};
  model target = {.shared = &shared}, drafter = target;
  tombola_speculation asked = {
      .size = sizeof asked, .on_token = on_token, .on_token_context = &shared};
  PyObject *argument;
  int literal;
  TB_NEED(PyArg_ParseTuple(arguments, "OOOOidp|OOO", &argument, &target.function, &drafter.function,
                           &shared.on_token, &asked.max_drafts, &asked.draft_cost, &literal,
                           &shared.fill_mask, &shared.advance, &shared.roll_back));
  asked.rule_is_literal = literal;
  if (shared.roll_back)
    asked.constraint = (tombola_constraint){fill_mask, advance, roll_back, &shared};
  TB_ENTERED *self = tb_enter(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step && describe(step, &target, &drafter, &asked));
  tombola_speculation_report report = TOMBOLA_SPECULATION_REPORT_INIT;
  shared.thread = PyEval_SaveThread();
  step->status = tombola_speculate(self->handle, &asked, &report, &step->error);
  PyEval_RestoreThread(shared.thread);
  TB_NEED(!PyErr_Occurred() && tb_succeeded(step->status, &step->error) &&
          tb_warn_of_unknown_excluded(report.unknown_excluded));
  return new_report(&report, asked.max_drafts);
}
