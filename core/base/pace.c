#include "core/base/pace.h"

_Thread_local tb_pace *tb_own_pace;
