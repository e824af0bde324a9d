/* The HTTP endpoint that Prometheus scrapes. */
#ifndef TOMBOLA_SERVER_EXPORTER_H
#define TOMBOLA_SERVER_EXPORTER_H

#include "server/listen.h"
#include "server/service.h"

typedef struct MHD_Daemon tb_exporter;

/* Serves the service's metrics_address on a thread of its own. Errors: those of tb_listen. */
tombola_status tb_exporter_start(tb_service *service, tb_bound_address *bound,
                                 tb_exporter **exporter, tombola_error *error);
/* Accepts NULL. */
void tb_exporter_stop(tb_exporter *exporter);

#endif
