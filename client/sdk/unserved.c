/* What libtombola, which has no gRPC, does with an address. */
#include "client/sdk/transport.h"
#include "core/base/error.h"

tombola_status tb_open_served(const tombola_options *options, tb_transport **transport,
                              tombola_error *error) {
  (void)transport;
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                 "libtombola cannot connect to '%.100s'; link libtombola_grpc instead",
                 options->address);
}
