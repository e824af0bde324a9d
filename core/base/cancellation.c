#include "core/base/cancellation.h"

tombola_status tb_fail_as_cancelled(tombola_error *error) {
  tb_describe(error, "the step was cancelled");
  return TB_CANCELLED;
}
