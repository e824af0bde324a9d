import runpy


def test_the_manuals_model_thinks_for_its_budget_and_then_names_a_city():
    (block,) = runpy.run_path("tests/docs/manual.py")["texts"]("docs/reasoning.md", "python")
    scope = {}
    exec(block, scope)
    assert scope["tokenizer"].decode(scope["output"][24:]) == " Time is up.\nAnswer: Paris"
