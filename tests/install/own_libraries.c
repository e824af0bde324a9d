/* Stands for a program's own gRPC, OpenSSL or protobuf-c, of a version that Tombola cannot use. */
#include <stdlib.h>

#define INCOMPATIBLE(name) \
  void name(void);         \
  void name(void) { abort(); }

// NOLINTBEGIN(misc-use-internal-linkage): the loader finds them by name.
INCOMPATIBLE(grpc_init)
INCOMPATIBLE(gpr_malloc)
INCOMPATIBLE(OPENSSL_init_crypto)
INCOMPATIBLE(protobuf_c_message_get_packed_size)
// NOLINTEND(misc-use-internal-linkage)
