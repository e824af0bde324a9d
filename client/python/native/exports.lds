/* Nothing else, so that no other copy of the SDK, CUDA's runtime or protobuf-c meets this one. */
{
  global: PyInit_*;
  local: *;
};
