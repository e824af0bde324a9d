#include "tests/support/testing.h"

bool tb_tests_cuda(void) { return true; }
