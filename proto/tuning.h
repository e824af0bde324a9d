/* Process-wide settings under which gRPC works best. Programs call this; libraries do not. */
#ifndef TOMBOLA_PROTO_TUNING_H
#define TOMBOLA_PROTO_TUNING_H

/* Call first in main, before any thread starts. A GRPC_ variable that is already set stays. */
void tb_tune_process(void);

#endif
