import runpy
import subprocess

PROMPT = "The train rolled slowly through the"


def test_llama_cpp_continues_a_real_model_as_transformers_does(tmp_path, model, tokenizer):
    path = tmp_path / "model.gguf"
    runpy.run_path("tools/data/gpt2_to_gguf.py")["convert"](model.name_or_path, path)

    def generate(*settings):
        command = ["client/llama/generate", path, PROMPT, "max_tokens", "8", *settings]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    inputs = tokenizer(PROMPT, return_tensors="pt")
    (greedy,) = model.generate(**inputs, do_sample=False, max_new_tokens=8)
    assert PROMPT + generate("temperature", "0") == tokenizer.decode(greedy) + "\n"
    assert generate("seed", "1") == generate("seed", "1") != generate("seed", "2")
    path.unlink()
