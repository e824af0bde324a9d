#include "core/cuda/pack.h"

#include "core/base/error.h"
#include "core/cuda/grid.h"
#include "core/cuda/operations.h"
#include "core/cuda/views.h"

typedef struct packer {
  tb_packet *packet;
  tb_cuda_launch *launch;
  /* The next of each, in arrays that are filled from the front. */
  tb_cuda_address task, job, operation;
} packer;

static tb_cuda_address take_next(tb_cuda_address *next, size_t bytes) {
  const tb_cuda_address taken = *next;
  if (taken.host)
    *next = (tb_cuda_address){(char *)taken.host + bytes, (char *)taken.device + bytes};
  return taken;
}

/* ---- Tasks ---- */

/* Asks the scan for what shortens a draw from many tokens, and the grid for helpers if there may be
 * a sum over many. The results are the same without any of these. */
static void ask_for_shortcuts(const packer *to, const tb_task *task, tb_cuda_task *packed) {
  tb_cuda_view *view = &packed->view;
  tb_cuda_arena *scratch = &to->packet->scratch;
  const bool keeps_many = !packed->top_k || packed->top_k > TB_CUDA_SHORTLIST;
  const tb_chain *chain = &task->plan->params->chain;
  const bool weighs = packed->top_p < 1 || !tb_is_outlined(chain) || task->draft >= 0;
  const bool sums = task->report_count || (keeps_many && weighs);
  if (sums && view->window_count > TB_CUDA_THREADS / 2) to->launch->grid.has_helpers = true;
  if (!keeps_many || (!view->window_count && view->listed_count <= TB_CUDA_SHORTLIST)) return;

  /* A task that judges a draft of the device's draws instead, if the chain ends before it. */
  const bool may_draw = packed->draws || (task->draw && packed->has_device_drafts);
  if (!may_draw && !(task->report_count && task->reports->kind == TB_FRONTIER)) return;
  const size_t count = 1 + (size_t)view->window_count + view->listed_count;
  float *bounds = tb_cuda_take(scratch, count * sizeof *bounds).device;
  view->noise_bounds = bounds ? bounds + 1 : NULL;

  const bool shares_whole_row = !packed->top_k && chain->outline.before.gap == -INFINITY;
  if (packed->top_p == 1 || !tb_is_outlined(chain) || packed->needs_cut || !shares_whole_row ||
      packed->top_p_rate == 0)
    return;
  view->estimates = tb_cuda_take(scratch, tb_tile_count(view) * sizeof *view->estimates).device;
  view->is_plain = false;
}

static void choose_route(const tb_task *task, tb_cuda_task *packed) {
  const uint32_t top_k = packed->shortlist_count = packed->top_k;
  packed->route = TB_ROUTE_LONG;
  const tb_chain *chain = &task->plan->params->chain;
  if (!tb_is_outlined(chain) || chain->outline.after.count) return;
  if (!top_k && packed->gap == -INFINITY && (packed->top_p == 1 || packed->view.estimates))
    packed->route = packed->top_p == 1 ? TB_ROUTE_UNTRUNCATED : TB_ROUTE_TOP_P;
  if (!packed->draws || packed->needs_cut || !top_k || top_k > TB_CUDA_MOST_LEAN_K ||
      (packed->top_p_rate == 0 && top_k > 1))
    return;
  packed->route = TB_ROUTE_TOP_K;

  /* What a draw reports is its logprob and its rank, and perhaps then the best tokens. */
  if (!task->report_count || task->reports->entropy || tb_has_filter(task->plan) ||
      packed->view.is_sparse)
    return;
  const tb_operation *last = &task->reports[task->report_count - 1];
  const uint32_t top = last->kind == TB_TOP ? last->count : 0;
  if (top > TB_CUDA_MOST_LEAN_K || packed->raw_temperature != 1) return;
  packed->route = TB_ROUTE_TOP_K_LOGPROBS;
  if (top > top_k) packed->shortlist_count = top;
}

/* The last three warps share the side work, whatever its size; the bounds on the noise may take
 * more. */
static void count_side_threads(tb_cuda_task *packed, uint32_t slice_bits) {
  enum { WARP = 32, FEWEST = 3 * WARP, GROUPS_A_THREAD = 4 };
  tb_cuda_view *view = &packed->view;
  if (!view->noise_bounds && !packed->job && !packed->operation_count) return;
  const uint32_t threads =
      view->noise_bounds ? (view->window_count / GROUPS_A_THREAD >> slice_bits) + WARP : 0;
  view->side_threads = threads < TB_CUDA_THREADS ? threads - threads % WARP : TB_CUDA_THREADS;
  if (threads < FEWEST) view->side_threads = FEWEST;
}

static tombola_status status_if_empty(const tb_job *job, const tb_row_plan *plan) {
  if (plan->refusal) return plan->refusal;
  return plan->may_be_empty || job->beam_top_k ? TOMBOLA_OK : TOMBOLA_NOTHING_LEFT;
}

static void pack_chain(const tb_row_plan *plan, tb_cuda_task *packed) {
  const tb_chain *chain = &plan->params->chain;
  const tb_outline *outline = &chain->outline;
  packed->is_greedy = chain->temperature == 0;
  packed->temperature = packed->is_greedy ? 1 : chain->temperature;
  packed->drops_head = chain->drops_head;
  packed->stage_count = chain->count;
  packed->last_top_p = chain->last_top_p;
  for (uint32_t i = 0; i < chain->count; i++) packed->stages[i] = chain->stages[i];

  const float temperature = packed->top_p_temperature = outline->top_p_temperature;
  const bool has_rate = temperature > 0x1p-60F && temperature < 0x1p60F;
  packed->top_p_rate = has_rate ? tb_scale_of(0, temperature).rate : 0;
  packed->top_p = outline->top_p;
  const uint32_t count = outline->before.count;
  packed->top_k = count < plan->columns || count == 1 ? count : 0;
  packed->gap_follows_top_p = outline->after.gap > -INFINITY;
  packed->gap = packed->gap_follows_top_p ? outline->after.gap : outline->before.gap;
}

/* What the tasks of a job have in common. */
typedef struct family {
  const tb_job *job;
  uint32_t job_index, task_count;
  const tb_cuda_job *packed;
} family;

static void pack_task(packer *to, const family *of, uint32_t index) {
  const tb_task task = tb_task_at(of->job, index);
  tb_cuda_grid *grid = &to->launch->grid;
  /* It is written in place, unless this try is only counting. */
  tb_cuda_task spare, *packed = take_next(&to->task, sizeof *packed).host;
  if (!packed) packed = &spare;
  tb_pack_view(to->packet, task.plan, false, &packed->view);
  packed->job = of->packed;
  packed->job_index = of->job_index;
  packed->row = of->job->row;
  packed->index = index;
  packed->noise = task.plan->noise;
  pack_chain(task.plan, packed);
  packed->draft = task.draft;
  packed->has_device_drafts = of->job->device_drafts;
  packed->draws = task.draw && task.draft < 0;
  packed->needs_cut = task.draft >= 0;
  packed->if_empty = (uint8_t)status_if_empty(of->job, task.plan);
  packed->operation_count = 0;
  packed->raw = NULL;
  packed->slot = NULL;
  if (task.report_count)
    tb_pack_reports(to->packet, &task, &grid->device,
                    take_next(&to->operation, task.report_count * sizeof(tb_cuda_operation)),
                    packed);
  if (task.report_count || task.draft >= 0) grid->is_lean = false;
  ask_for_shortcuts(to, &task, packed);
  choose_route(&task, packed);
  count_side_threads(packed, grid->slice_bits);
  if (packed->has_device_drafts || packed->raw || packed->view.dtype != grid->dtype)
    packed->view.is_plain = false;
  const uint32_t spans = (packed->view.end + TB_CUDA_SPAN - 1) / TB_CUDA_SPAN;
  if (spans > grid->span_count) grid->span_count = spans;
}

/* ---- Jobs ---- */

static tb_cuda_drafts pack_device_drafts(tb_packet *packet, const tb_device_drafts *drafts,
                                         uint32_t vocab_size) {
  const tombola_tokens stops = drafts->stops;
  return (tb_cuda_drafts){
      .tokens = drafts->tokens,
      .count = drafts->count,
      .stops = tb_cuda_copy(&packet->tables, stops.ids, stops.count * sizeof *stops.ids),
      .read = tb_cuda_take(&packet->results, (1 + drafts->most) * sizeof(int32_t)).host,
      .most = drafts->most,
      .stop_count = (uint32_t)stops.count,
      .vocab_size = vocab_size,
      .are_int64 = drafts->are_int64};
}

static void pack_conclusion(packer *to, family *of) {
  tb_packet *packet = to->packet;
  const tb_round *round = of->job->round;
  tb_cuda_job packed = {.tasks = to->task.device, .task_count = of->task_count};
  packed.results = tb_cuda_take(&packet->scratch, of->task_count * sizeof *packed.results).device;
  if (round) {
    const uint32_t count = round->draft_count;
    packed.drafts = tb_cuda_copy(&packet->tables, round->drafts, count * sizeof *round->drafts);
    packed.path = tb_cuda_take(&packet->results, count * sizeof *packed.path).host;
    packed.position_count = round->position_count;
    packed.draft_count = count;
    packed.rule = round->rule;
    packed.threshold = round->threshold;
    packed.noise = round->noise;
  }
  if (of->job->device_drafts)
    packed.device_drafts =
        pack_device_drafts(packet, of->job->device_drafts, tb_task_at(of->job, 0).plan->vocab_size);
  const tb_cuda_address room = take_next(&to->job, sizeof packed);
  if (room.host) memcpy(room.host, &packed, sizeof packed);
  of->packed = room.device;
}

/* ---- The batch ---- */

static packer packer_for(tb_packet *packet, const tb_device *device, const tb_batch *batch,
                         tb_cuda_launch *launch) {
  size_t tasks = 0, jobs = 0, operations = 0, judged = 0;
  for (const tb_job *job = batch->jobs; job < batch->jobs + batch->job_count; job++) {
    tasks += tb_task_count(job);
    jobs += tb_needs_conclusion(job);
    if (job->round) judged += tb_judged_count(job->round);
    for (uint32_t i = 0; i < tb_task_count(job); i++) operations += tb_task_at(job, i).report_count;
  }
  const tombola_step *step = batch->step;
  const bool has_sums = operations || judged;
  const bool is_dense = step->logits.rows || step->draft_logits.rows || !step->sparse_count;
  tb_cuda_grid *grid = &launch->grid;
  *grid = tb_cuda_empty_grid(batch->device, step->row_count);
  grid->task_count = (uint32_t)tasks;
  grid->job_count = batch->job_count;
  grid->dtype = step->logits.rows ? step->logits.dtype : step->draft_logits.dtype;
  grid->slice_bits = tb_cuda_slice_bits(device, tasks, is_dense ? step->vocab_size : 0, has_sums);
  grid->is_lean = tasks && !grid->has_device_logprobs && !batch->replayed;
  packer to = {.packet = packet, .launch = launch};
  to.task = tb_cuda_take(&packet->tables, tasks * sizeof(tb_cuda_task));
  to.job = tb_cuda_take(&packet->tables, jobs * sizeof(tb_cuda_job));
  to.operation = tb_cuda_take(&packet->tables, operations * sizeof(tb_cuda_operation));
  grid->tasks = to.task.device;
  packet->jobs = to.job.host;
  packet->operations = to.operation.host;
  return to;
}

/* What the blocks share. */
static void pack_board(tb_packet *packet, tb_cuda_grid *grid) {
  const size_t owners = tb_cuda_owner_count(grid);
  const size_t counters = (size_t)grid->task_count + grid->job_count + owners;
  const size_t bytes = sizeof(tb_cuda_board) + counters * sizeof(uint32_t);
  const tb_cuda_address board = tb_cuda_take(&packet->tables, bytes);
  if (board.host) memset(board.host, 0, bytes);
  grid->board = board.device;
  grid->span_totals =
      tb_cuda_take(&packet->scratch, owners * grid->span_count * sizeof(uint64_t)).device;
  if (grid->has_helpers)
    grid->requests = tb_cuda_take(&packet->scratch, owners * TB_CUDA_REQUEST_BYTES).device;
}

static void lay_out(tb_packet *packet, const tb_device *device, const tb_batch *batch,
                    tb_cuda_launch *launch) {
  packet->tables.used = packet->inputs.used = packet->scratch.used = packet->results.used = 0;
  tb_copies_truncate(&packet->shared, 0);
  tb_cuda_cache_start(&packet->cache);
  packer to = packer_for(packet, device, batch, launch);
  tb_cuda_grid *grid = &launch->grid;
  packet->outcomes = grid->outcomes =
      tb_cuda_take(&packet->results, batch->job_count * sizeof *grid->outcomes).host;
  for (uint32_t i = 0; i < batch->job_count; i++) {
    const tb_job *job = &batch->jobs[i];
    family of = {.job = job, .job_index = i, .task_count = tb_task_count(job)};
    if (grid->outcomes) grid->outcomes[i].status = TB_CUDA_UNWRITTEN;
    if (tb_needs_conclusion(job)) pack_conclusion(&to, &of);
    for (uint32_t index = 0; index < of.task_count; index++) pack_task(&to, &of, index);
  }
  tb_cuda_count_blocks(device, grid);
  pack_board(packet, grid);
  if (grid->has_device_results && batch->job_count < grid->row_count)
    grid->statuses =
        tb_cuda_copy(&packet->tables, batch->statuses, grid->row_count * sizeof *grid->statuses);
}

tombola_status tb_packet_write(tb_packet *packet, const tb_device *device, const tb_batch *batch,
                               tb_cuda_launch *launch, tombola_error *error) {
  tb_cuda_arena *const arenas[] = {&packet->tables, &packet->inputs, &packet->scratch,
                                   &packet->results};
  tb_cuda_cache *cache = &packet->cache;
  for (bool fits = false; !fits;) {
    lay_out(packet, device, batch, launch);
    fits = tb_cuda_cache_fits(cache);
    if (!fits) TB_TRY(tb_cuda_cache_make_room(device, cache, error));
    for (size_t i = 0; i < sizeof arenas / sizeof *arenas; i++) {
      fits &= tb_cuda_arena_fits(arenas[i]);
      TB_TRY(tb_cuda_arena_reserve(device, arenas[i], arenas[i]->used, error));
    }
  }
  launch->uploads[0] = tb_cuda_upload_of(&packet->inputs);
  launch->uploads[1] = tb_cuda_cache_settle(cache);
  launch->uploads[2] = tb_cuda_upload_of(&cache->merges);
  launch->uploads[3] = tb_cuda_upload_of(&packet->tables);
  launch->merges.items = cache->merges.device.data;
  launch->merge_count = (uint32_t)(cache->merges.used / sizeof(tb_cuda_merge));
  return TOMBOLA_OK;
}

void tb_packet_free(tb_packet *packet, const tb_device *device) {
  tb_cuda_arena_free(device, &packet->tables);
  tb_cuda_arena_free(device, &packet->inputs);
  tb_cuda_arena_free(device, &packet->scratch);
  tb_cuda_arena_free(device, &packet->results);
  tb_copies_free(&packet->shared);
  tb_cuda_cache_free(device, &packet->cache);
}
