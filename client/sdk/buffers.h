/* The memory that a handle hands out, and shares with its server if it has one. */
#ifndef TOMBOLA_CLIENT_SDK_BUFFERS_H
#define TOMBOLA_CLIENT_SDK_BUFFERS_H

#include "core/cuda/device/device.h"
#include "tombola/tombola.h"

typedef struct tb_handle_buffer {
  struct tb_handle_buffer *next;
  tombola_memory memory;
  tb_buffer block; /* on the host, only its data and size are used */
  int file;        /* of shared host memory, and otherwise -1 */
  uint64_t region; /* the server's id for it; 0 if it is not shared */
} tb_handle_buffer;

typedef struct tb_buffers tb_buffers;

/* Starts as {.ordinal = ...}, with the rest of the first group for a handle that shares. */
struct tb_buffers {
  int ordinal;
  tombola_transport transport; /* which kinds of memory are shared */
  tombola_status (*share)(tb_buffers *self, tb_handle_buffer *buffer, tombola_error *error);
  /* False if the server may still have the region open. */
  bool (*unshare)(tb_buffers *self, uint64_t region);
  void *server;

  bool has_device;
  tb_device device;
  tb_handle_buffer *list;
};

/* Opens buffers->device the first time. */
tombola_status tb_buffers_use_device(tb_buffers *buffers, tombola_error *error);

tombola_status tb_buffers_add(tb_buffers *buffers, tombola_memory memory, size_t size,
                              tb_handle_buffer **added, tombola_error *error);
/* The buffer that holds this address, or NULL. */
tb_handle_buffer *tb_buffers_find(const tb_buffers *buffers, const void *address);
/* Accepts NULL. */
void tb_buffers_remove(tb_buffers *buffers, tb_handle_buffer *buffer);
void tb_buffers_clear(tb_buffers *buffers);

#endif
