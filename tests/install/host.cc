// Prints what docs/c.md's first program does, through the system's libstdc++.
#include <tombola/tombola.h>

#include <iostream>
#include <locale>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <vector>

static std::string draw(const char *address, const std::vector<float> &logits) {
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  options.address = address;
  tombola *handle;
  tombola_error error;
  if (tombola_open(&options, &handle, &error)) throw std::runtime_error(error.message);
  const std::unique_ptr<tombola, void (*)(tombola *)> owner(handle, tombola_close);
  std::ostringstream text;
  text.imbue(std::locale::classic());
  tombola_settings settings = tombola_default_settings();
  for (settings.seed = 0; settings.seed < 8; settings.seed++) {
    int32_t token;
    if (tombola_sample(handle, &settings, logits.data(), logits.size(), &token, &error))
      throw std::runtime_error(error.message);
    text << token << ' ';
  }
  return text.str();
}

int main(int argc, char **argv) {
  const char *address = argc > 1 ? argv[1] : nullptr;
  try {
    draw(address, {});
    return 1;
  } catch (const std::runtime_error &) {
    std::cout << draw(address, {2.0F, 3.0F, 2.5F, 1.5F}) << std::endl;
  }
}
