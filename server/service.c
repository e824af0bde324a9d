#include "server/service.h"

#include "core/trie/registry.h"
#include "server/host.h"

bool tb_check_resident_memory(tb_service *service) {
  const uint64_t allowed = service->resident_at_start + service->options.limits.memory_bytes +
                           tb_registry_totals(service->registry).memory_used;
  if (tb_resident_memory() <= allowed) return false;
  service->metrics.plain[TB_METRIC_MEMORY_OVERRUNS]++;
  tb_log_event(TB_LOG_WARNING,
               "resident memory is past --max-memory, so gRPC may be refusing or cancelling calls");
  return true;
}
