version: v2
lint:
  use:
    - STANDARD
  except:
    # Each enum is numbered as its C counterpart, and its zero is the default: f32, draw, ok.
    - ENUM_ZERO_VALUE_SUFFIX
breaking:
  use:
    - FILE
