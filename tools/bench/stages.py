"""Each stage of the chain, alone and in llama.cpp's default chain, beside llama.cpp's own."""

import inputs
from tables import against, line, table
from timing import Case, time_case

STAGES: dict[str, dict[str, float]] = {
    "top-n-sigma 1": {"top_n_sigma": 1},
    "typical-p 0.9": {"typical_p": 0.9},
    "epsilon 0.0003": {"epsilon_cutoff": 3e-4},
    "eta 0.0006": {"eta_cutoff": 6e-4},
    "XTC, always": {"xtc_probability": 1},
    "dynamic temperature": {"dynatemp_range": 0.5},
    "top-p 0.5, min-keep 5": {"top_p": 0.5, "min_keep": 5},
}
DEFAULT_CHAIN = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
MOST_FLOORS = 10


def cells(case: Case, least_speed_up: int) -> list[str]:
    ours = time_case(case, order="llama_cpp")
    floors = against(ours.floors, ours.floors <= MOST_FLOORS, 1)
    if {"epsilon_cutoff", "eta_cutoff"} & set(case.settings):  # llama.cpp has neither.
        return [f"{ours.us:.1f}", floors, ""]
    speed_up = time_case(case, "time_llama", runs=1).us / ours.us
    return [f"{ours.us:.1f}", floors, against(speed_up, speed_up >= least_speed_up, 0)]


def stages() -> None:
    rows, flat = inputs.model_like(inputs.VOCAB), inputs.flat(inputs.VOCAB)
    ratios = ["x floor", "x llama.cpp"]
    table(
        "The stages: f32, vocabulary 128,256, in cache (us)",
        ["Stage", "Alone", *ratios, "In the default chain", *ratios, "Alone, flat rows"],
    )
    for name, settings in STAGES.items():
        line(
            name,
            *cells(Case(rows, settings), 20),
            *cells(Case(rows, DEFAULT_CHAIN | settings), 20 if "top_n_sigma" in settings else 10),
            f"{time_case(Case(flat, settings), runs=1).us:.1f}",
        )
