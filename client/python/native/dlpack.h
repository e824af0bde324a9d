/* DLPack's header, and where that is Debian 12's 0.6, the parts of the 1.3 ABI that are used. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_DLPACK_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_DLPACK_H

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
enum { DLPACK_MAJOR_VERSION = 1, DLPACK_MINOR_VERSION = 3 };
enum { DLPACK_FLAG_BITMASK_READ_ONLY = 1, DLPACK_FLAG_BITMASK_IS_COPIED = 2 };
#define kDLBool ((DLDataTypeCode)6)

typedef struct DLPackVersion {
  uint32_t major, minor;
} DLPackVersion;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;

typedef struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  struct DLPackExchangeAPIHeader *prev_api;
} DLPackExchangeAPIHeader;

typedef struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  void (*unused_allocator)(void);
  int (*managed_tensor_from_py_object_no_sync)(void *object, DLManagedTensorVersioned **tensor);
  void (*unused_conversions[2])(void);
  int (*current_work_stream)(DLDeviceType type, int32_t device, void **stream);
} DLPackExchangeAPI;
#endif

#endif
