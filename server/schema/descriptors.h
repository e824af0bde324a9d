/* protoc's FileDescriptorSet of every service that tombolad has. */
#ifndef TOMBOLA_SERVER_SCHEMA_DESCRIPTORS_H
#define TOMBOLA_SERVER_SCHEMA_DESCRIPTORS_H

#include <stddef.h>

extern const unsigned char tb_descriptors[];
extern const size_t tb_descriptor_bytes;

#endif
