/* A step's matrices, and where they lie when they do not travel in its request. */
#ifndef TOMBOLA_PROTO_PLACEMENT_H
#define TOMBOLA_PROTO_PLACEMENT_H

#include "core/base/arena.h"
#include "tombola/types.h"

typedef enum tb_matrix_kind { TB_LOGITS, TB_MASKS, TB_DRAFT_LOGITS, TB_MATRICES } tb_matrix_kind;

typedef struct tb_matrix {
  const char *name;
  const char *data;
  tombola_memory memory;
  size_t rows, width, stride, value_bytes;
} tb_matrix;

tb_matrix tb_matrix_of(const tombola_step *step, tb_matrix_kind kind);
/* Points the step at other memory that holds the same rows. */
void tb_matrix_move(tombola_step *step, tb_matrix_kind kind, const void *data,
                    tombola_memory memory, size_t stride);
/* The bytes from its first value to the end of its last; SIZE_MAX if they are too many to count. */
size_t tb_matrix_span(const tb_matrix *matrix);

typedef struct tb_region_place {
  uint64_t region; /* 0 for a matrix that travels inline */
  uint64_t offset;
} tb_region_place;

/* Zeroed, everything is inline. */
typedef struct tb_placement {
  tb_region_place places[TB_MATRICES];
  uint64_t ready_event;
} tb_placement;

static inline bool tb_is_all_inline(const tb_placement *placement) {
  const tb_region_place *places = placement->places;
  return !(places[TB_LOGITS].region | places[TB_MASKS].region | places[TB_DRAFT_LOGITS].region |
           placement->ready_event);
}

struct Tombola__V1__DecodeRequest;

/* False if memory runs out. */
bool tb_placement_to_wire(const tb_placement *placement, const tombola_step *step,
                          struct Tombola__V1__DecodeRequest *request, tb_arena *arena);
/* The step has its inline matrices, and gets the shapes of the others, but not their data. */
tombola_status tb_placement_from_wire(const struct Tombola__V1__DecodeRequest *request,
                                      tombola_step *step, tb_placement *placement,
                                      tombola_error *error);

#endif
