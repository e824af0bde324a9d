/* The public functions, and not protobuf-c's tombola__v1__*. */
{
  global: tombola_[a-z]*;
  local: *;
};
