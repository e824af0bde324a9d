#include "client/cli/commands/load/figures.h"

#include <string.h>

#include "core/base/error.h"
#include "core/base/pool.h"

/* Waking from a sleep can take this long on any machine, so a shorter delay is not held against the
 * generator. */
enum { USUAL_WAKING_NS = 250000 };

static size_t find_cause(const tb_figures *figures, const char *name) {
  size_t at = 0;
  while (at < figures->cause_count && strcmp(figures->causes[at].name, name) != 0) at++;
  return at;
}

bool tb_figures_have(const tb_figures *figures, const char *cause) {
  return find_cause(figures, cause) < figures->cause_count;
}

static void add_error(tb_figures *figures, const tb_step_record *record) {
  const size_t at = find_cause(figures, record->cause);
  if (at == figures->cause_count)
    figures->causes[figures->cause_count++] = (tb_cause){record->cause, 0, record->error};
  figures->causes[at].count++;
  figures->errors++;
}

void tb_figures_add(tb_figures *figures, const tb_step_record *record, bool measured) {
  if (record->cause) add_error(figures, record);
  if (!measured) return;
  figures->steps++;
  figures->counts.tokens += record->counts.tokens;
  figures->counts.sequences += record->counts.sequences;
  figures->counts.drafted += record->counts.drafted;
  figures->counts.accepted += record->counts.accepted;
  tb_latencies_add(&figures->latency, record->done_ns - record->due_ns, 1);
  figures->latency_sum_ns += (double)(record->done_ns - record->due_ns);
  figures->idle_sum_ns += (double)record->idle_ns;
  for (uint32_t i = 0; i < record->first_token_count; i++)
    tb_latencies_add(&figures->first_token, record->first_token_waits[i], 1);
}

void tb_figures_add_unsent(tb_figures *figures, int64_t waited_ns, uint64_t count) {
  figures->unsent += count;
  tb_latencies_add(&figures->latency, waited_ns, count);
}

double tb_per_second(const tb_figures *figures, uint64_t count) {
  return figures->seconds > 0 ? (double)count / figures->seconds : 0;
}

bool tb_generator_limits(const tb_figures *figures, tombola_error *how) {
  if (!figures->steps) return false;
  const uint32_t cpus = tb_cpu_count();
  if (figures->cpu_seconds > 0.85 * cpus * figures->seconds) {
    tb_describe(how, "it kept all of its %u CPUs busy", cpus);
    return true;
  }
  const double idle_ns = figures->idle_sum_ns / (double)figures->steps;
  tb_describe(how, "it took %.0f us to send a step that could go", idle_ns / 1000);
  return figures->idle_sum_ns > 0.25 * figures->latency_sum_ns &&
         (!figures->level.rate || idle_ns > USUAL_WAKING_NS);
}
