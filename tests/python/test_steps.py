import pickle

import numpy as np
import pytest

import tombola
from tombola import Add, Append, Drop, Finish, Fork, Kind, Settings, State, Status, Truncate, Update


def log_softmax(logits):
    wide = logits.astype(np.float64)
    return wide - np.log(np.exp(wide).sum(-1, keepdims=True))


def test_a_sequence_draws_as_its_state_does(sampler, logits):
    settings = Settings(seed=5, repetition_penalty=2, max_tokens=4)
    sampler.apply(Add(2**64 - 1, settings, np.array([3, 4]), sample_index=2))
    output = []
    for row in logits[:4]:
        results = sampler.step(row, 2**64 - 1, positions=len(output))
        assert (results.positions[0], results.seeds[0]) == (len(output), 5)
        assert results.tokens[0] == tombola.sample(
            row, State(settings, [3, 4], output, sample_index=2)
        )
        output.append(results.tokens[0])
    assert results.finishes.tolist() == [Finish.MAX_TOKENS]
    late = sampler.step(logits[4], 2**64 - 1)
    assert (late.statuses[0], late.tokens[0], late.errors) == (Status.FINISHED, -1, {})


def test_every_kind_of_change_takes_effect(sampler, logits):
    first, second = Settings(seed=1), Settings(temperature=3, banned_ranges=[(0, 150)])
    changes = [
        Add(1, first),
        Append(1, [7, 8, 9]),
        Truncate(1, 2),
        Update(1, second),
        Fork(2, 1, 6),
    ]
    results = sampler.step(logits[0], [1, 2], changes=changes, logits_rows=0)
    states = [State(second.replace(seed=1), output=[7, 8], sample_index=i) for i in (0, 6)]
    assert results.tokens.tolist() == tombola.sample(logits[[0, 0]], states).tolist()
    sampler.apply(Drop(1))
    with pytest.raises(tombola.UnknownSequenceError):
        sampler.step(logits[0], 1)


def test_a_failure_names_its_cause_and_loses_no_other_row(sampler, logits):
    logits[1, 5] = np.nan
    logits[2] = -np.inf
    changes = [*(Add(row, Settings(temperature=0)) for row in range(4)), Drop(99)]
    with pytest.raises(tombola.UnknownSequenceError, match="change 4") as caught:
        sampler.step(logits[:4], range(4), changes=changes, positions=[0, 0, 0, 9])
    results = caught.value.results
    assert results.tokens.tolist() == [logits[0].argmax(), -1, -1, -1]
    assert {row: type(error) for row, error in results.errors.items()} == {
        1: tombola.BadLogitsError,
        2: tombola.NothingLeftError,
        3: tombola.WrongPositionError,
    }
    assert "token 5" in str(results.errors[1])
    assert list(results.change_errors) == [4]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert sampler.step(logits[1], 1, check=False).statuses[0] == Status.BAD_LOGITS


def test_logprobs_and_top_entries(sampler, logits):
    results = sampler.step(logits[:2], states=[Settings(logprobs=3), Settings(logprobs=1)])
    exact, best = log_softmax(logits), np.argsort(-logits, kind="stable")
    assert results.logprobs == pytest.approx(exact[[0, 1], results.tokens], abs=1e-4)
    assert best[[0, 1], results.ranks - 1].tolist() == results.tokens.tolist()
    assert results.top_counts.tolist() == [3, 1]
    assert results.top_tokens.tolist() == [best[0, :3].tolist(), [best[1, 0], -1, -1]]
    assert results.top_logprobs[1] == pytest.approx([exact[1].max(), -np.inf, -np.inf], abs=1e-4)

    sampler.apply(Add(1, Settings(logprobs=3)))
    assert sampler.step(logits[0], 1, top_stride=2).top_tokens.tolist() == [best[0, :2].tolist()]
    assert sampler.step(logits[0], 1).top_tokens.tolist() == [best[0, :3].tolist()]
    assert sampler.submit(logits[1], 1).wait().top_tokens.tolist() == [best[1, :3].tolist()]
    assert sampler.step(logits[:2]).top_tokens.shape == (2, 0)


def test_results_keep_their_shape_when_a_row_has_less_to_give(sampler, logits):
    settings = Settings(logprobs=5, top_k=2, logprobs_mode="processed", max_tokens=1)
    first = sampler.step(logits[0], 1, changes=[Add(1, settings)])
    assert (first.top_tokens.shape, first.top_counts.tolist()) == ((1, 5), [2])
    assert sampler.step(logits[0], 1).top_tokens.tolist() == [[-1] * 5]
    assert sampler.step(logits[0], states=Settings(logprobs=999)).top_tokens.shape == (1, 300)


def test_a_large_array_outlives_its_results(sampler, logits):
    rows = np.tile(logits, (16, 1))
    scores = sampler.step(rows, kinds=Kind.SCORE_ALL).scores
    sampler.step(-rows, kinds=Kind.SCORE_ALL)
    assert scores == pytest.approx(log_softmax(rows).ravel(), abs=1e-4)


@pytest.mark.parametrize("padded", [False, True])
def test_searches_and_draws_need_no_kinds_or_counts(sampler, embedded, logits, padded):
    widths, lengths = [3, 0, 2], [2, 9, 4]
    for row, (width, length) in enumerate(zip(widths, lengths, strict=True)):
        settings = Settings(beam_width=width, max_tokens=length, seed=1)
        sampler.apply(Add(row, settings))
        embedded.apply(Add(10 + row, settings))
    counts, ended = [1, 1, 1], []
    for turn in range(4):
        counts = [3, 1, 2] if padded else counts
        rows = np.roll(logits, turn, 0)[: sum(counts)]
        found = sampler.submit(rows, [0, 1, 2]).wait()
        kinds = [Kind.BEAM, Kind.DRAW, Kind.BEAM]
        told = embedded.step(rows, [10, 11, 12], kinds=kinds, logits_counts=counts, token_stride=3)
        assert found.tokens.tolist() == told.tokens.tolist()
        assert (found.origins.tolist(), found.endings) == (told.origins.tolist(), told.endings)
        counts = found.token_counts.tolist()
        ended += found.endings
    assert ended == [0, 2]


def test_logits_that_fit_no_layout_of_beams_move_nothing(sampler, logits):
    sampler.apply(Add(1, Settings(beam_width=3)), Add(2))
    with pytest.raises(ValueError, match=r"3 logits rows, but .* read 2.*logits_counts") as caught:
        sampler.step(logits[:3], [1, 2])
    assert list(caught.value.results.errors) == [0, 1]
    assert sampler.step(logits[0], 1).tokens.shape == (1, 3)
    assert sampler.step(logits[0], 1, positions=1).token_counts[0] == 3  # one row for all beams
    with pytest.raises(ValueError, match="3 live beams, but the row has 2"):
        sampler.step(logits[:2], 1)
    sampler.apply(Drop(1), Add(1))
    with pytest.raises(ValueError, match="3 rows of logits for 1 draws"):
        sampler.step(logits[:3], 1)


def test_peeks_and_scores_move_nothing(sampler, logits):
    kinds = [Kind.SCORE, Kind.PEEK, Kind.SCORE_ALL]
    results = sampler.step(
        logits[:3], [1] * 3, changes=[Add(1)], kinds=kinds, score_tokens=[[9, 2], None, None]
    )
    assert results.scores_of(0) == pytest.approx(log_softmax(logits[0])[[9, 2]], abs=1e-4)
    assert results.scores_of(1).size == 0
    assert results.scores_of(-1) == pytest.approx(log_softmax(logits[2]), abs=1e-4)
    assert sampler.step(logits[1], 1, positions=0).tokens[0] == results.tokens[1]


def test_masks_and_padded_vocabularies(sampler, logits):
    allowed = np.random.default_rng(2).random((8, 300)) < 0.1
    masks = tombola.pack_masks(allowed)
    expected = np.where(allowed, logits, -np.inf).argmax(1).tolist()
    for form in (masks, np.asfortranarray(masks), masks.view(np.uint32)):
        assert sampler.sample(logits, masks=form, temperature=0).tolist() == expected
    padded = np.pad(logits[:2], [(0, 0), (0, 20)], constant_values=99)
    results = sampler.step(
        padded, states=Settings(temperature=0), vocab_size=300, masks=masks, mask_rows=[0, -1]
    )
    assert results.tokens.tolist() == [expected[0], logits[1].argmax()]


def test_compacted_rows_draw_as_the_whole_ones(sampler, embedded, logits):
    parts = {"states": Settings(top_k=5, logprobs=0), "seeds": np.arange(8)}
    for ragged in (False, True):
        if ragged:
            logits[3, 2:] = -np.inf
        sparse = embedded.compact(logits, 10)
        assert len(sparse.ids[3]) == (2 if ragged else 10)
        found, whole = (
            sampler.step(sparse=sparse, vocab_size=300, **parts),
            sampler.step(logits, **parts),
        )
        assert found.tokens.tolist() == whole.tokens.tolist()
        assert found.logprobs == pytest.approx(whole.logprobs, abs=1e-5)


def test_a_tree_of_drafts_gives_the_text_of_plain_decoding(sampler, logits):
    sampler.apply(Add(1, Settings(seed=4)), Add(2, Settings(seed=4)))
    plain = [sampler.step(logits[row], 1).tokens[0] for row in (0, 2, 3)]
    drafts = [(plain[0] + 1) % 300, plain[0], plain[1]]
    results = sampler.step(
        logits[:4], 2, kinds=Kind.VERIFY, drafts=[drafts], draft_parents=[[-1, -1, 1]]
    )
    assert results.tokens.tolist() == [[*plain, -1]]
    assert results.origins.tolist() == [[1, 2, -1, -1]]
    assert (results.accepted[0], results.token_counts[0]) == (2, 3)


def test_drafts_from_the_target_itself_are_all_accepted(sampler, logits):
    sampler.apply(Add(1, Settings(seed=4, rule="block")))
    drafts = []
    for row in logits[:3]:
        drafts += sampler.step(
            None, 1, kinds=Kind.DRAFT, draft_logits=row, drafts=[drafts]
        ).tokens.tolist()
    listed = tombola.Probabilities([range(300)], np.exp(log_softmax(logits[2:3])))
    results = sampler.step(
        logits[:4],
        1,
        kinds=Kind.VERIFY,
        drafts=[drafts],
        q_rows=0,
        draft_logits=logits[:2],
        draft_probabilities=listed,
    )
    assert (results.accepted[0], results.tokens[0, :3].tolist()) == (3, drafts)


def test_steps_in_flight_can_be_waited_for_in_any_order(sampler, logits):
    sampler.apply(Add(1, Settings(temperature=0)))
    logits[1, 0] = np.nan
    pending = [sampler.submit(row, 1) for row in logits[:3]]
    assert pending[2].wait().tokens[0] == logits[2].argmax()
    with pytest.raises(tombola.BadLogitsError):
        pending[1].wait()
    abandoned = sampler.submit(logits[0], 1)
    sampler.close()
    assert pending[0].wait().tokens[0] == logits[0].argmax()
    with pytest.raises(ValueError, match="closed with this step in flight"):
        abandoned.wait()


@pytest.mark.parametrize(
    ("parts", "kind", "cause"),
    [
        ({"sequences": [1, 2]}, ValueError, "8 rows of logits for 2 draws"),
        ({"sequences": -np.ones(8, int)}, ValueError, "sequences: entry 0 must be from 0"),
        ({"positions": [0]}, ValueError, "positions has 1 entries for 8 rows"),
        ({"states": [None]}, ValueError, "1 states for 8 rows"),
        ({"states": {"top_k": 1}}, TypeError, "states must be"),
        ({"vocab_size": 301}, ValueError, "300 columns, for a vocabulary of 301"),
        ({"masks": np.ones((8, 300), bool)}, TypeError, "pack_masks"),
        ({"drafts": [[1]]}, ValueError, "need kinds"),
        ({"draft_logits": np.zeros((8, 300))}, ValueError, "draft_logits .* need kinds"),
        ({"kinds": 5, "drafts": [[1]], "draft_parents": [[]]}, ValueError, "0 draft_parents"),
        ({"kinds": [77]}, ValueError, "77"),
        ({"sparse": tombola.Sparse([[1, 2]], [[0.0]])}, ValueError, "2 ids and 1 logits"),
        ({"sparse": tombola.Sparse([[1], [2]], [[0.0]])}, ValueError, "2 rows of ids and 1 of"),
        ({"sparse": tombola.Sparse([[1]], [[0.0]], [0, 0])}, ValueError, "2 log_normalizers for 1"),
        ({"states": 3}, TypeError, "a state must be a State or a Settings"),
        ({"settings": Settings()}, TypeError, "a Settings goes in `states`"),
        ({"seeds": np.zeros((8, 1), int)}, ValueError, "seeds must have 1 axis, not 2"),
        ({"changes": [Drop(None)]}, TypeError, "sequence must be an integer"),
        ({"changes": [State()]}, TypeError, "a change must be an Add"),
        ({"changes": [Add(1, {"top_k": 1})]}, TypeError, "settings must be a Settings, not dict"),
        ({"changes": [Add(1, trie="a\0b")]}, ValueError, "trie holds a null byte"),
        ({"changes": [Add(1, excluded="abc")]}, TypeError, "excluded must be a list, not str"),
        ({"top_stride": 2**31}, tombola.LimitExceededError, "top_stride"),
        ({"temperature": 1}, TypeError, "a step has no argument 'temperature'"),
    ],
)
def test_a_malformed_step_is_refused_by_name(embedded, logits, parts, kind, cause):
    with pytest.raises(kind, match=cause):
        embedded.step(logits, **parts)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_token_ids_may_have_any_integer_type(dtype):
    largest = min(np.iinfo(dtype).max, 2**22 - 1)
    assert Settings(stop_tokens=np.array([3, largest], dtype)).stop_tokens == [3, largest]
    if dtype not in ("u1", "u2"):
        with pytest.raises(ValueError, match="stop_tokens"):
            Settings(stop_tokens=np.array([-1]).astype(dtype))
